// The C API of IREE's compiler, as input for generate-bindings.sh. IREE
// ships no headers: LLVM 22's cover most of it, and the rest is declared here.

#include <mlir-c/AffineExpr.h>
#include <mlir-c/AffineMap.h>
#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <mlir-c/Diagnostics.h>
#include <mlir-c/Dialect/Linalg.h>
#include <mlir-c/IR.h>
#include <mlir-c/Pass.h>

// MLIR functions that are newer than LLVM 22.

typedef struct MlirDynamicOpTrait {
  void* ptr;
} MlirDynamicOpTrait;

typedef struct MlirDynamicOpTraitCallbacks {
  void (*construct)(void* data);
  void (*destruct)(void* data);
  MlirLogicalResult (*verifyTrait)(MlirOperation op, void* data);
  MlirLogicalResult (*verifyRegionTrait)(MlirOperation op, void* data);
} MlirDynamicOpTraitCallbacks;

MlirDynamicOpTrait mlirDynamicOpTraitCreate(
    MlirTypeID id, MlirDynamicOpTraitCallbacks callbacks, void* data);
MlirDynamicOpTrait mlirDynamicOpTraitIsTerminatorCreate(void);
MlirDynamicOpTrait mlirDynamicOpTraitNoTerminatorCreate(void);
bool mlirDynamicOpTraitAttach(MlirDynamicOpTrait trait, MlirStringRef op,
                              MlirContext context);
void mlirEmitRemark(MlirLocation location, const char* message);
void mlirEmitWarning(MlirLocation location, const char* message);
bool mlirEmitOptimizationRemark(MlirLocation location, int kind,
                                MlirStringRef name, MlirStringRef category,
                                MlirStringRef subCategory,
                                MlirStringRef function, MlirStringRef message,
                                intptr_t count, const MlirStringRef* keys,
                                const MlirStringRef* values);

// IREE's embedding API.

typedef struct IreeSession IreeSession;
typedef struct IreeInvocation IreeInvocation;
typedef struct IreeError IreeError;

void ireeCompilerGlobalInitialize(void);
void ireeCompilerEnumeratePlugins(void (*callback)(const char* name,
                                                   void* data),
                                  void* data);
const char* ireeCompilerErrorGetMessage(IreeError* error);
void ireeCompilerErrorDestroy(IreeError* error);
IreeSession* ireeCompilerSessionCreate(void);
void ireeCompilerSessionDestroy(IreeSession* session);
IreeError* ireeCompilerSessionSetFlags(IreeSession* session, int count,
                                       const char* const* flags);
MlirContext ireeCompilerSessionBorrowContext(IreeSession* session);
IreeInvocation* ireeCompilerInvocationCreate(IreeSession* session);
void ireeCompilerInvocationDestroy(IreeInvocation* invocation);
bool ireeCompilerInvocationImportBorrowModule(IreeInvocation* invocation,
                                              MlirOperation module);
void ireeCompilerInvocationSetCompileFromPhase(IreeInvocation* invocation,
                                               const char* phase);
void ireeCompilerInvocationSetCompileToPhase(IreeInvocation* invocation,
                                             const char* phase);
bool ireeCompilerInvocationPipeline(IreeInvocation* invocation, int pipeline);
