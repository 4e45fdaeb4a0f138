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
%a_v = ktdp.construct_memory_view %a, sizes: [2, 4, 6], strides: [24, 6, 1] {coordinate_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 1, d1 >= 0, d1 <= 3, d2 >= 0, d2 <= 5)>, memory_space = #ktdp.memory_space<global>} : memref<2x4x6xf32>
%o_v = ktdp.construct_memory_view %o, sizes: [2, 6, 4], strides: [24, 4, 1] {coordinate_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 1, d1 >= 0, d1 <= 5, d2 >= 0, d2 <= 3)>, memory_space = #ktdp.memory_space<global>} : memref<2x6x4xf32>
%tile12 = ktdp.construct_access_tile %a_v[%x, 0, 0] {access_tile_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 0, d1 >= 0, d1 <= 3, d2 >= 0, d2 <= 5)>} : memref<2x4x6xf32> -> !ktdp.access_tile<1x4x6xindex>
%t = ktdp.load %tile12 : !ktdp.access_tile<1x4x6xindex> -> tensor<1x4x6xf32>
%m = tensor.collapse_shape %t [[0, 1], [2]] : tensor<1x4x6xf32> into tensor<4x6xf32>
%part = tensor.extract_slice %m[%x, 0] [1, 3] [1, 2] : tensor<4x6xf32> to tensor<3xf32>
%put = tensor.insert_slice %part into %m[1, %x] [3, 1] [1, 1] : tensor<3xf32> into tensor<4x6xf32>
%nine = arith.constant 9.0 : f32
%set = tensor.insert %nine into %put[%c0, %c5] : tensor<4x6xf32>
%e = tensor.empty() : tensor<6x4xf32>
%turned = linalg.transpose ins(%set : tensor<4x6xf32>) outs(%e : tensor<6x4xf32>) permutation = [1, 0]
%v = tensor.extract %m[%c3, %x] : tensor<4x6xf32>
%row = tensor.from_elements %v, %nine, %nine, %v : tensor<4xf32>
%wide = linalg.broadcast ins(%row : tensor<4xf32>) outs(%e : tensor<6x4xf32>) dimensions = [0]
%s = linalg.add ins(%turned, %wide : tensor<6x4xf32>, tensor<6x4xf32>) outs(%e : tensor<6x4xf32>)
-> tensor<6x4xf32>
%shape = arith.constant dense<[1, 6, 4]> : tensor<3xindex>
%r = tensor.reshape %s(%shape) : (tensor<6x4xf32>, tensor<3xindex>) -> tensor<1x6x4xf32>
%tile26 = ktdp.construct_access_tile %o_v[%x, 0, 0] {access_tile_set = affine_set<(d0, d1, d2) : (d0 >= 0, d0 <= 0, d1 >= 0, d1 <= 5, d2 >= 0, d2 <= 3)>} : memref<2x6x4xf32> -> !ktdp.access_tile<1x6x4xindex>
ktdp.store %r, %tile26 : tensor<1x6x4xf32>, !ktdp.access_tile<1x6x4xindex>
return
}
