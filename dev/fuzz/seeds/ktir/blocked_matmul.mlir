func.func @k(%a: index, %b: index, %c: index, %depth: index) attributes {grid = [2, 3]} {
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
%a_v = ktdp.construct_memory_view %a, sizes: [16, 24], strides: [24, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 15, d1 >= 0, d1 <= 23)>, memory_space = #ktdp.memory_space<global>} : memref<16x24xf16>
%b_v = ktdp.construct_memory_view %b, sizes: [12, 24], strides: [24, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 11, d1 >= 0, d1 <= 23)>, memory_space = #ktdp.memory_space<global>} : memref<12x24xf16>
%c_v = ktdp.construct_memory_view %c, sizes: [16, 12], strides: [12, 1] {coordinate_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 15, d1 >= 0, d1 <= 11)>, memory_space = #ktdp.memory_space<global>} : memref<16x12xf32>
%zero = arith.constant dense<0.0> : tensor<8x4xf32>
%sum = scf.for %i = %c0 to %depth step %c8 iter_args(%acc = %zero) -> (tensor<8x4xf32>) {
%tile15 = ktdp.construct_access_tile %a_v[%x * 8, %i] {access_tile_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 7, d1 >= 0, d1 <= 7)>} : memref<16x24xf16> -> !ktdp.access_tile<8x8xindex>
%l = ktdp.load %tile15 : !ktdp.access_tile<8x8xindex> -> tensor<8x8xf16>
%tile17 = ktdp.construct_access_tile %b_v[%y * 4, %i] {access_tile_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 3, d1 >= 0, d1 <= 7)>} : memref<12x24xf16> -> !ktdp.access_tile<4x8xindex>
%r = ktdp.load %tile17 : !ktdp.access_tile<4x8xindex> -> tensor<4x8xf16>
%next = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>] ins(%l, %r : tensor<8x8xf16>, tensor<4x8xf16>)
outs(%acc : tensor<8x4xf32>) -> tensor<8x4xf32>
scf.yield %next : tensor<8x4xf32>
}
%tile21 = ktdp.construct_access_tile %c_v[%x * 8, %y * 4] {access_tile_set = affine_set<(d0, d1) : (d0 >= 0, d0 <= 7, d1 >= 0, d1 <= 3)>} : memref<16x12xf32> -> !ktdp.access_tile<8x4xindex>
ktdp.store %sum, %tile21 : tensor<8x4xf32>, !ktdp.access_tile<8x4xindex>
return
}
