func.func @k(%a: index, %o: index) attributes {grid = [2]} {
%x, %y = ktdp.get_compute_tile_id : index, index
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%c3 = arith.constant 3 : index
%c4 = arith.constant 4 : index
%c5 = arith.constant 5 : index
%c6 = arith.constant 6 : index
%c7 = arith.constant 7 : index
%c8 = arith.constant 8 : index
%a_v = ktdp.construct_memory_view %a, sizes: [4, 7], strides: [7, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 3, d1 >= 0, d1 <= 6)>, memory_space = #ktdp.memory_space<global>} : memref<4x7xf32>
%o_v = ktdp.construct_memory_view %o, sizes: [4], strides: [1] {coordinate_set = affine_set<(d0) : (d0 >= 0, d0 <= 3)>, memory_space = #ktdp.memory_space<global>} : memref<4xi32>
%tile12 = ktdp.construct_access_tile %a_v[%x * 2, 0] {access_tile_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 1, d1 >= 0, d1 <= 6)>} : memref<4x7xf32> -> !ktdp.access_tile<2x7xindex>
%t = ktdp.load %tile12 : !ktdp.access_tile<2x7xindex> -> tensor<2x7xf32>
%places = tensor.generate {
^bb0(%i: index, %j: index):
%n = arith.index_cast %j : index to i32
tensor.yield %n : i32
} : tensor<2x7xi32>
%low = arith.constant dense<-99.0> : tensor<2xf32>
%e = tensor.empty() : tensor<2xi32>
%r:2 = linalg.reduce ins(%t, %places : tensor<2x7xf32>, tensor<2x7xi32>)
outs(%low, %e : tensor<2xf32>, tensor<2xi32>) dimensions = [1] (%v: f32, %i: i32, %w: f32, %j: i32) {
%wins = arith.cmpf ogt, %v, %w : f32
%best = arith.select %wins, %v, %w : f32
%at = arith.select %wins, %i, %j : i32
linalg.yield %best, %at : f32, i32
}
%tile21 = ktdp.construct_access_tile %o_v[%x * 2] {access_tile_set = affine_set<(d0) : (d0 >= 0, d0 <= 1)>} : memref<4xi32> -> !ktdp.access_tile<2xindex>
ktdp.store %r#1, %tile21 : tensor<2xi32>, !ktdp.access_tile<2xindex>
return
}
