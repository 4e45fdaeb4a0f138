func.func @k(%a: index) attributes {grid = [2]} {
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
%a_v = ktdp.construct_memory_view %a, sizes: [2, 4, 4], strides: [16, 4, 1] {coordinate_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 1, d1 >= 0, d1 <= 3, d2 >= 0, d2 <= 3)>, memory_space = #ktdp.memory_space<global>} : memref<2x4x4xf32>
%tile11 = ktdp.construct_access_tile %a_v[%x, 0, 0] {access_tile_set = affine_set<(b, i, j) : (b == 0, i >= 0, j - i >= 0, 3 - j >= 0)>} : memref<2x4x4xf32> -> !ktdp.access_tile<10xindex>
%t = ktdp.load %tile11 : !ktdp.access_tile<10xindex> -> tensor<10xf32>
%n = arith.constant dense<[0., 1., 2., 3., 4., 5., 6., 7., 8., 9.]> : tensor<10xf32>
%s = arith.addf %t, %n : tensor<10xf32>
%tile15 = ktdp.construct_access_tile %a_v[%x, 0, 0] {access_tile_set = affine_set<(b, i, j) : (b == 0, i >= 0, j - i >= 0, 3 - j >= 0)>} : memref<2x4x4xf32> -> !ktdp.access_tile<10xindex>
ktdp.store %s, %tile15 : tensor<10xf32>, !ktdp.access_tile<10xindex>
return
}
