func.func @k(%a: index, %o: index, %p: index) attributes {grid = [4]} {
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
%a_v = ktdp.construct_memory_view %a, sizes: [4, 4], strides: [4, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 3, d1 >= 0, d1 <= 3)>, memory_space = #ktdp.memory_space<global>} : memref<4x4xi32>
%o_v = ktdp.construct_memory_view %o, sizes: [4, 4], strides: [4, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 3, d1 >= 0, d1 <= 3)>, memory_space = #ktdp.memory_space<global>} : memref<4x4xi32>
%p_v = ktdp.construct_memory_view %p, sizes: [4, 4], strides: [4, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 3, d1 >= 0, d1 <= 3)>, memory_space = #ktdp.memory_space<global>} : memref<4x4xi32>
%tile13 = ktdp.construct_access_tile %a_v[%x, 0] {access_tile_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 0, d1 >= 0, d1 <= 3)>} : memref<4x4xi32> -> !ktdp.access_tile<1x4xindex>
%t = ktdp.load %tile13 : !ktdp.access_tile<1x4xindex> -> tensor<1x4xi32>
%bit = arith.remui %x, %c2 : index
%odd = arith.cmpi eq, %bit, %c1 : index
%r = scf.if %odd -> (tensor<1x4xi32>) {
%m = arith.muli %t, %t : tensor<1x4xi32>
scf.yield %m : tensor<1x4xi32>
} else {
scf.yield %t : tensor<1x4xi32>
}
%first = tensor.extract %t[%c0, %c0] : tensor<1x4xi32>
%zero = arith.constant 0 : i32
%positive = arith.cmpi sgt, %first, %zero : i32
scf.if %positive {
%tile20 = ktdp.construct_access_tile %o_v[%x, 0] {access_tile_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 0, d1 >= 0, d1 <= 3)>} : memref<4x4xi32> -> !ktdp.access_tile<1x4xindex>
ktdp.store %r, %tile20 : tensor<1x4xi32>, !ktdp.access_tile<1x4xindex>
} else {
%tile23 = ktdp.construct_access_tile %p_v[%x, 0] {access_tile_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 0, d1 >= 0, d1 <= 3)>} : memref<4x4xi32> -> !ktdp.access_tile<1x4xindex>
ktdp.store %r, %tile23 : tensor<1x4xi32>, !ktdp.access_tile<1x4xindex>
}
return
}
