func.func @k(%table: index, %pages: index, %o: index) attributes {grid = [2]} {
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
%table_v = ktdp.construct_memory_view %table, sizes: [2, 3], strides: [3, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 1, d1 >= 0, d1 <= 2)>, memory_space = #ktdp.memory_space<global>} : memref<2x3xi32>
%pages_v = ktdp.construct_memory_view %pages, sizes: [5, 4, 6], strides: [24, 6, 1] {coordinate_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 4, d1 >= 0, d1 <= 3, d2 >= 0, d2 <= 5)>, memory_space = #ktdp.memory_space<global>} : memref<5x4x6xf16>
%o_v = ktdp.construct_memory_view %o, sizes: [2, 12, 6], strides: [72, 6, 1] {coordinate_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 1, d1 >= 0, d1 <= 11, d2 >= 0, d2 <= 5)>, memory_space = #ktdp.memory_space<global>} : memref<2x12x6xf16>
%tile13 = ktdp.construct_indirect_access_tile intermediate_variables(%d0, %d1, %d2) %pages_v[ind(%table_v[%x + %d0, %d1 floordiv 4]), (%d1 mod 4), (%d2)] {variables_space_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 0, d1 >= 0, d1 <= 11, d2 >= 0, d2 <= 5)>} : memref<5x4x6xf16>, memref<2x3xi32> -> !ktdp.access_tile<1x12x6xindex>
%t = ktdp.load %tile13 : !ktdp.access_tile<1x12x6xindex> -> tensor<1x12x6xf16>
%tile15 = ktdp.construct_access_tile %o_v[%x, 0, 0] {access_tile_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 0, d1 >= 0, d1 <= 11, d2 >= 0, d2 <= 5)>} : memref<2x12x6xf16> -> !ktdp.access_tile<1x12x6xindex>
ktdp.store %t, %tile15 : tensor<1x12x6xf16>, !ktdp.access_tile<1x12x6xindex>
return
}
