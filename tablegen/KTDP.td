// The ktdp dialect of KTIR, as the plugin takes it. After a change, run tablegen/generate.py.
//
// IRDL has only the generic syntax, so the command reads KTIR as written and hands over these ops, with the syntax
// that crates/languages/ktir/src/print gives them. The rules on shapes and sets are the reader's, in crates/languages/ktir/src/read;
// the lowering runs it again on the whole function.

include "Enforced.td"

def KTDP_Dialect : Dialect {
  let name = "ktdp";
  let summary = "Tiles of memory on a grid of cores";
}

def AccessTile : OwnType<KTDP_Dialect, "access_tile"> {
  let summary = "a set of addresses, with the shape of a tensor of index";
  let parameters = (ins "Type":$shape);
}

def TileFuture : OwnType<KTDP_Dialect, "tile_future"> {
  let summary = "the partial results of groups of cores";
  let parameters = (ins "Type":$partial, "IntegerSet":$groups);
}

def ListedView : OwnType<KTDP_Dialect, "view"> {
  let summary = "a memref in a list, all of whose values IRDL gives one type";
}

def IndexValue : EnforcedType<"an index", "!builtin.index">;
def View : EnforcedType<"a memref", "!builtin.memref">;
def Data : EnforcedType<"a tensor", "!builtin.tensor">;

def Integers : EnforcedAttr<"an array of integers", "#builtin.dense_array">;
def Core : EnforcedAttr<"an integer", "#builtin.integer">;
def Word : EnforcedAttr<"a string", "#builtin.string">;
def Map : EnforcedAttr<"an affine map", "#builtin.affine_map">;
def Maps : EnforcedAttr<"an array of affine maps", "#builtin.array">;
def Points : EnforcedAttr<"an affine set", "#builtin.integer_set">;

class KTDP_Op<string mnemonic, list<Trait> traits = []> : Op<KTDP_Dialect, mnemonic, traits>;

def GetComputeTileIdOp : KTDP_Op<"get_compute_tile_id", [Rule<"give one to three coordinates", "has_a_grid_rank">]> {
  let summary = "The core's first coordinates in the grid";
  let results = (outs Variadic<IndexValue>:$coordinates);
}

def ConstructMemoryViewOp : KTDP_Op<"construct_memory_view"> {
  let summary = "Sees memory at a pointer as a strided array";
  let arguments = (ins IndexValue:$pointer, Variadic<IndexValue>:$dynamic, Integers:$sizes, Integers:$strides,
                       Word:$memory_space, OptionalAttr<Core>:$ct_id, OptionalAttr<Points>:$coordinate_set);
  let results = (outs View:$view);
}

def SubviewOp : KTDP_Op<"subview"> {
  let summary = "What `memref.subview` is to a view, whose type has no layout";
  let arguments = (ins View:$source, Variadic<IndexValue>:$dynamic, Integers:$offsets, Integers:$sizes,
                       Integers:$strides);
  let results = (outs View:$view);
}

def ConstructDistributedMemoryViewOp : KTDP_Op<"construct_distributed_memory_view"> {
  let summary = "Joins views, each of which holds the box of its coordinate set";
  let arguments = (ins Variadic<ListedView>:$partitions);
  let results = (outs View:$view);
}

def ConstructAccessTileOp : KTDP_Op<"construct_access_tile"> {
  let summary = "The points of a set, from an origin in a view";
  let arguments = (ins View:$view, Variadic<IndexValue>:$captured, Map:$base_map, Points:$access_tile_set,
                       Map:$access_tile_order);
  let results = (outs AccessTile:$tile);
}

def ConstructIndirectAccessTileOp : KTDP_Op<"construct_indirect_access_tile"> {
  let summary = "The elements of a view at subscripts, some of which are read from other views";
  let arguments = (ins View:$view, Variadic<ListedView>:$index_views, Variadic<IndexValue>:$captured,
                       Maps:$subscripts, Integers:$indirect, Points:$variables_space_set,
                       Map:$variables_space_order);
  let results = (outs AccessTile:$tile);
}

def LoadOp : KTDP_Op<"load"> {
  let summary = "Reads a tile";
  let arguments = (ins AccessTile:$tile);
  let results = (outs Data:$data);
}

def StoreOp : KTDP_Op<"store"> {
  let summary = "Writes a tile";
  let arguments = (ins Data:$data, AccessTile:$tile);
}

def InterTileProduceOp : KTDP_Op<"inter_tile_produce"> {
  let summary = "Offers the core's partial result to its group";
  let arguments = (ins Points:$producer_tiles_per_group);
  let results = (outs TileFuture:$future);
  let regions = (region AnyRegion:$body);
}

def InterTileReduceOp : KTDP_Op<"inter_tile_reduce"> {
  let summary = "Combines the partial results of a group";
  let arguments = (ins TileFuture:$future, Data:$identity, Points:$consumer_tiles_per_group);
  let results = (outs Data:$total);
  let regions = (region AnyRegion:$combiner);
}

def YieldPartialOp : KTDP_Op<"yield_partial", [Terminator, Rule<"be in an inter_tile_produce", "is_in_producer">]> {
  let summary = "Ends the region of `inter_tile_produce`";
  let arguments = (ins Data:$partial);
}

def YieldReducedOp : KTDP_Op<"yield_reduced", [Terminator, Rule<"be in an inter_tile_reduce", "is_in_reduction">]> {
  let summary = "Ends the region of `inter_tile_reduce`";
  let arguments = (ins Data:$total);
}
