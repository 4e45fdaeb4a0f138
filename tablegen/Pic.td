// The pic dialect: programs of the .pic image language. After a change, run tablegen/generate.py.
//
// Functions, control flow and arithmetic are those of the func, cf, arith and math dialects.

include "Enforced.td"

def Pic_Dialect : Dialect {
  let name = "pic";
  let summary = "Image ops, their checks, and input and output";
}

def String : OwnType<Pic_Dialect, "string"> { let summary = "a string"; }
def Size : OwnType<Pic_Dialect, "size"> { let summary = "the height and width of an image"; }

def Image : EnforcedType<"an RGBA image: a tensor<HxWx4xi8> of at most 2^28 pixels", "!builtin.tensor", "is_image">;
def Number : EnforcedType<"an f64", "!builtin.f64">;
def Integer : EnforcedType<"an i32", "!builtin.integer", "is_i32">;
def Weight : EnforcedType<"an f32", "!builtin.f32">;
def Kernel : EnforcedType<"a tensor of rank 1 or 2", "!builtin.tensor", "is_kernel">;
def Printable : EnforcedType<"an f64 or a string", "", "is_printable">;
def Checked : EnforcedType<"a number", "">;

def Text : EnforcedAttr<"a string", "#builtin.string">;
def Flag : EnforcedAttr<"a unit attribute", "", "is_unit">;
def LimitName : EnforcedAttr<"the name of a limit", "#builtin.string", "is_limit">;
def FilterName : EnforcedAttr<"the name of a filter", "#builtin.string", "is_filter">;

class Pic_Op<string mnemonic, string text, dag inputs, dag outputs = (outs), list<Trait> rules = []>
    : Op<Pic_Dialect, mnemonic, rules> {
  let summary = text;
  let arguments = inputs;
  let results = outputs;
}

// Image ops have no effects. Their numbers are within their limits: pic.check sees to that for computed ones.

def WithinLimits : Rule<"have its constants within their limits", "constants_are_within_limits">;
def SizesFit : Rule<"have static sizes that fit each other", "sizes_fit">;
def KnownKernel : Rule<"have a constant f64 kernel of at most 2^22 weights, or i32 weights as pic.weights gives",
                       "kernel_is_known">;

class ImageOp<string mnemonic, string text, dag more = (ins), list<Trait> rules = []>
    : Pic_Op<mnemonic, text, !con((ins Image:$image), more), (outs Image:$result),
             !listconcat(rules, [WithinLimits, SizesFit])>;

// With `padded`, the image includes the margin that the window reaches into, and the result is that much smaller.
class WindowOp<string mnemonic, string text, dag more, list<Trait> rules = []>
    : ImageOp<mnemonic, text, !con(more, (ins OptionalAttr<Flag>:$padded)), rules>;

def BrightnessOp : ImageOp<"brightness", "Adds to each colour, with saturation", (ins Integer:$amount)>;
def InvertOp : ImageOp<"invert", "Takes each colour from 255">;
def DiffOp : ImageOp<"diff", "The distance between the colours of two images", (ins Image:$other)>;
def BlendOp : ImageOp<"blend", "Mixes two images; the weight is the first one's", (ins Image:$other, Weight:$weight)>;
def RotateOp : ImageOp<"rotate", "Turns counter-clockwise by a multiple of 90 degrees", (ins Integer:$degrees)>;
def CropOp : ImageOp<"crop", "A rectangle of an image", (ins Integer:$x, Integer:$y, Integer:$width, Integer:$height)>;

def DilateOp : WindowOp<"dilate", "The maximum of each colour over a square", (ins Integer:$radius)>;
def ErodeOp : WindowOp<"erode", "The minimum of each colour over a square", (ins Integer:$radius)>;
def ConvolutionOp : WindowOp<"convolution", "Correlates with a kernel, with zeros outside the image",
                             (ins Kernel:$kernel), [KnownKernel]> {
  let description = [{
    A kernel of rank 1 stands for its outer product with itself. Its weights are not negative, and add up to 1.
  }];
}

def SharpenOp : ImageOp<"sharpen", "A filter that subtracts the four neighbours", (ins Integer:$strength)>;
def BoxBlurOp : ImageOp<"box_blur", "A filter of equal weights", (ins Integer:$radius)>;
def GaussianBlurOp : ImageOp<"gaussian_blur", "A filter of Gaussian weights", (ins Integer:$radius)>;
def EdgeDetectOp : ImageOp<"edge_detect", "A filter that subtracts the eight neighbours">;
def EmbossOp : ImageOp<"emboss", "A filter that lights the image from a corner">;

// Other ops with no effects.

def LiteralOp : Pic_Op<"literal", "A constant string", (ins Text:$value), (outs String:$result)>;
def SizeOfOp : Pic_Op<"size_of", "The size of an image", (ins Image:$image), (outs Size:$result)>;
def TurnOp : Pic_Op<"turn", "A size after a rotation", (ins Size:$size, Integer:$degrees), (outs Size:$result)>;
def WeightsOp : Pic_Op<"weights", "The kernel of a filter whose parameter is computed, in fixed point",
                       (ins Integer:$parameter, FilterName:$filter), (outs Kernel:$result)>;

// Checks end the program if they fail.

def CheckOp : Pic_Op<"check", "Checks a number against a limit, and gives the value to use",
                     (ins Number:$value, LimitName:$limit), (outs Checked:$result),
                     [Rule<"give the type of its limit", "gives_type_of_limit">]>;
def CheckSizesOp : Pic_Op<"check_sizes", "Checks that two sizes are equal", (ins Size:$size, Size:$other)>;
def CheckCropOp : Pic_Op<"check_crop", "Checks that a rectangle is inside a size, and gives its own",
                         (ins Size:$size, Integer:$x, Integer:$y, Integer:$width, Integer:$height),
                         (outs Size:$result)>;

// Input and output.

def LoadImageOp : Pic_Op<"load_image", "Reads an image file", (ins String:$path), (outs Image:$result)>;
def SaveImageOp : Pic_Op<"save_image", "Writes an image file", (ins Image:$image, String:$path)>;
def ShowImageOp : Pic_Op<"show_image", "Writes the next numbered PNG", (ins Image:$image)>;
def PrintOp : Pic_Op<"print", "Writes to standard output", (ins Printable:$value)>;
def ReadStringOp : Pic_Op<"read_string", "Prompts, and reads a line", (ins String:$prompt), (outs String:$result)>;
def ReadNumberOp : Pic_Op<"read_number", "Prompts, and reads a number", (ins String:$prompt), (outs Number:$result)>;
def BeginOp : Pic_Op<"begin", "Starts an event of the profile", (ins Text:$event)>;
def EndOp : Pic_Op<"end", "Ends the event", (ins)>;
