//! `GetPjrtApi`: the functions of version 0.104 of the C API, in its order.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::buffer::{self, Buffer};
use super::executable::{self, Handle};
use super::types::{Header, destroy, succeed};
use super::{client, device, own_path, status};
use crate::error::{Code, Error, Result};

/// Null is success. The two functions that return nothing in C never fail.
type Function = unsafe extern "C" fn(*mut c_void) -> Option<Box<Error>>;

#[repr(C)]
struct Api {
    header: Header,
    version_header: Header,
    version: [i32; 2],
    functions: [Function; 135],
}

// SAFETY: its only pointers to data are null.
unsafe impl Sync for Api {}

static API: Api = Api {
    header: Header::sized(size_of::<Api>()),
    version_header: Header::sized(size_of::<Header>() + size_of::<[i32; 2]>()),
    version: [0, 104],
    functions: FUNCTIONS,
};

#[unsafe(export_name = "GetPjrtApi")]
extern "C" fn api() -> &'static Api {
    // If this fails, the first compile says so.
    let _ = own_path();
    &API
}

/// # Safety
/// `arguments` must be the struct that the API gives `function`, filled in as it demands.
unsafe fn call<T>(function: fn(&mut T) -> Result<()>, arguments: *mut c_void) -> Option<Box<Error>> {
    // SAFETY: the caller's promise.
    let arguments = unsafe { &mut *arguments.cast() };
    let outcome = catch_unwind(AssertUnwindSafe(|| function(arguments)));
    outcome
        .unwrap_or_else(|_| Err(Code::Internal.because("internal error in the plugin")))
        .err()
        .map(Box::new)
}

/// A name alone stands for a function that answers that it is not implemented.
macro_rules! functions {
    ($($name:ident $(=> $function:expr)?,)*) => {
        [$(functions!(@entry $name $($function)?),)*]
    };
    (@entry $name:ident) => {
        functions!(@entry $name |_: &mut Header| {
            Err(Code::Unimplemented.because(concat!("PJRT_", stringify!($name), " is not implemented")))
        })
    };
    (@entry $name:ident $function:expr) => {{
        unsafe extern "C" fn entry(arguments: *mut c_void) -> Option<Box<Error>> {
            // SAFETY: the API's contract with its caller.
            unsafe { call($function, arguments) }
        }
        entry
    }};
}

const FUNCTIONS: [Function; 135] = functions! {
    Error_Destroy => destroy::<Error>,
    Error_Message => status::message,
    Error_GetCode => status::code,
    Plugin_Initialize => succeed,
    Plugin_Attributes => client::attributes,
    Event_Destroy => succeed,
    Event_IsReady => status::is_ready,
    Event_Error => succeed,
    Event_Await => succeed,
    Event_OnReady => status::on_ready,
    Client_Create => client::create,
    Client_Destroy => succeed,
    Client_PlatformName => client::platform_name,
    Client_ProcessIndex => client::process_index,
    Client_PlatformVersion => client::platform_version,
    Client_Devices => client::devices,
    Client_AddressableDevices => client::devices,
    Client_LookupDevice => client::lookup,
    Client_LookupAddressableDevice => client::lookup,
    Client_AddressableMemories => client::devices,
    Client_Compile => executable::compile,
    Client_DefaultDeviceAssignment => client::default_assignment,
    Client_BufferFromHostBuffer => buffer::from_host,
    DeviceDescription_Id => device::id,
    DeviceDescription_ProcessIndex => device::zero,
    DeviceDescription_Attributes => device::description_attributes,
    DeviceDescription_Kind => device::kind,
    DeviceDescription_DebugString => device::description,
    DeviceDescription_ToString => device::description,
    Device_GetDescription => device::itself,
    Device_IsAddressable => device::is_addressable,
    Device_LocalHardwareId => device::id,
    Device_AddressableMemories => device::alone,
    Device_DefaultMemory => device::itself,
    Device_MemoryStats,
    Memory_Id => device::id,
    Memory_Kind => device::memory_kind,
    Memory_DebugString => device::description,
    Memory_ToString => device::description,
    Memory_AddressableByDevices => device::alone,
    Executable_Destroy => destroy::<Handle>,
    Executable_Name => executable::name,
    Executable_NumReplicas => executable::one,
    Executable_NumPartitions => executable::one,
    Executable_NumOutputs => executable::result_count,
    Executable_SizeOfGeneratedCodeInBytes => executable::code_size,
    Executable_GetCostAnalysis => executable::costs,
    Executable_OutputMemoryKinds => executable::result_memory_kinds,
    Executable_OptimizedProgram,
    Executable_Serialize,
    LoadedExecutable_Destroy => destroy::<Handle>,
    LoadedExecutable_GetExecutable => executable::share,
    LoadedExecutable_AddressableDevices => executable::devices,
    LoadedExecutable_Delete => executable::delete,
    LoadedExecutable_IsDeleted => executable::is_deleted,
    LoadedExecutable_Execute => executable::execute,
    Executable_DeserializeAndLoad,
    LoadedExecutable_Fingerprint => executable::fingerprint,
    Buffer_Destroy => destroy::<Buffer>,
    Buffer_ElementType => buffer::element,
    Buffer_Dimensions => buffer::dimensions,
    Buffer_UnpaddedDimensions => buffer::dimensions,
    Buffer_DynamicDimensionIndices => buffer::dynamic_dimensions,
    Buffer_GetMemoryLayout => buffer::layout,
    Buffer_OnDeviceSizeInBytes => buffer::size,
    Buffer_Device => buffer::device,
    Buffer_Memory => buffer::device,
    Buffer_Delete => buffer::delete,
    Buffer_IsDeleted => buffer::is_deleted,
    Buffer_CopyToDevice => buffer::copy_to,
    Buffer_ToHostBuffer => buffer::to_host,
    Buffer_IsOnCpu => buffer::is_on_cpu,
    Buffer_ReadyEvent => buffer::ready_event,
    Buffer_UnsafePointer => buffer::address,
    Buffer_IncreaseExternalReferenceCount,
    Buffer_DecreaseExternalReferenceCount,
    Buffer_OpaqueDeviceMemoryDataPointer,
    CopyToDeviceStream_Destroy,
    CopyToDeviceStream_AddChunk,
    CopyToDeviceStream_TotalBytes,
    CopyToDeviceStream_GranuleSize,
    CopyToDeviceStream_CurrentBytes,
    TopologyDescription_Create,
    TopologyDescription_Destroy,
    TopologyDescription_PlatformName,
    TopologyDescription_PlatformVersion,
    TopologyDescription_GetDeviceDescriptions,
    TopologyDescription_Serialize,
    TopologyDescription_Attributes,
    Compile,
    Executable_OutputElementTypes => executable::result_elements,
    Executable_OutputDimensions => executable::result_dimensions,
    Buffer_CopyToMemory => buffer::copy_to,
    Client_CreateViewOfDeviceBuffer,
    Executable_Fingerprint => executable::fingerprint,
    Client_TopologyDescription,
    Executable_GetCompiledMemoryStats,
    Memory_Kind_Id => device::zero,
    ExecuteContext_Create,
    ExecuteContext_Destroy,
    Buffer_CopyRawToHost,
    AsyncHostToDeviceTransferManager_Destroy,
    AsyncHostToDeviceTransferManager_TransferData,
    Client_CreateBuffersForAsyncHostToDevice,
    AsyncHostToDeviceTransferManager_RetrieveBuffer,
    AsyncHostToDeviceTransferManager_Device,
    AsyncHostToDeviceTransferManager_BufferCount,
    AsyncHostToDeviceTransferManager_BufferSize,
    AsyncHostToDeviceTransferManager_SetBufferError,
    AsyncHostToDeviceTransferManager_AddMetadata,
    Client_DmaMap,
    Client_DmaUnmap,
    Client_CreateUninitializedBuffer,
    Client_UpdateGlobalProcessInfo => succeed,
    TopologyDescription_Deserialize,
    Client_CreateAliasBuffer,
    Client_FulfillAliasBuffer,
    LoadedExecutable_GetDeviceAssignment => executable::assignment,
    Client_CreateErrorBuffer,
    AsyncHostToDeviceTransferManager_TransferLiteral,
    Buffer_CopyRawToHostFuture,
    Device_PoisonExecution,
    Device_CreateAsyncTrackingEvent,
    AsyncTrackingEvent_Destroy,
    Executable_GetCompileOptions,
    Buffer_DonateWithControlDependency,
    Event_Create,
    Event_Set,
    Device_GetAttributes => device::attributes,
    Client_Load,
    LoadedExecutable_AddressableDeviceLogicalIds => executable::logical_ids,
    Buffer_Bitcast,
    Error_ForEachPayload => succeed,
    TopologyDescription_Fingerprint,
    Executable_ParameterMemoryKinds => executable::parameter_memory_kinds,
};
