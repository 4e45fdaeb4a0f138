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
%a_v = ktdp.construct_memory_view %a, sizes: [4, 16], strides: [16, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 3, d1 >= 0, d1 <= 15)>, memory_space = #ktdp.memory_space<global>} : memref<4x16xf32>
%o_v = ktdp.construct_memory_view %o, sizes: [2, 8], strides: [8, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 1, d1 >= 0, d1 <= 7)>, memory_space = #ktdp.memory_space<global>} : memref<2x8xf32>
%row = arith.muli %x, %c2 : index
%odd = memref.subview %a_v[%row, 1] [1, 8] [1, 2]
: memref<4x16xf32> to memref<8xf32, strided<[2], offset: ?>>
%e = tensor.empty() : tensor<1x8xf32>
%r = scf.forall (%i) = (0) to (8) step (4) shared_outs(%shared = %e) -> (tensor<1x8xf32>) {
%tile15 = ktdp.construct_access_tile %odd[%i] {access_tile_set = affine_set<(d0) : (d0 >= 0, d0 <= 3)>} : memref<8xf32, strided<[2], offset: ?>> -> !ktdp.access_tile<4xindex>
%t = ktdp.load %tile15 : !ktdp.access_tile<4xindex> -> tensor<4xf32>
%m = linalg.map { arith.mulf } ins(%t, %t : tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<4xf32>)
%n = linalg.map ins(%m, %t : tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<4xf32>) (%p: f32, %q: f32) {
%d = arith.subf %p, %q : f32
linalg.yield %d : f32
}
scf.forall.in_parallel {
tensor.parallel_insert_slice %n into %shared[0, %i] [1, 4] [1, 1] : tensor<4xf32> into tensor<1x8xf32>
}
}
%tile22 = ktdp.construct_access_tile %o_v[%x, 0] {access_tile_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 0, d1 >= 0, d1 <= 7)>} : memref<2x8xf32> -> !ktdp.access_tile<1x8xindex>
ktdp.store %r, %tile22 : tensor<1x8xf32>, !ktdp.access_tile<1x8xindex>
return
}
