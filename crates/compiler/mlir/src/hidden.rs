//! C++ functions that IREE's library does not export, found through the full symbol table that it keeps.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use object::LittleEndian;
use object::elf::{FileHeader64, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader, Sym};

macro_rules! hidden_functions {
    ($($(#[$doc:meta])* $variant:ident = $symbol:expr,)*) => {
        /// A function of IREE that has no C API.
        #[derive(Clone, Copy, Debug)]
        pub enum Hidden {
            $($(#[$doc])* $variant,)*
        }

        const SYMBOLS: &[&str] = &[$($symbol),*];
    };
}

hidden_functions! {
    /// `getIreeRevision()`, which works before the embedding API has started.
    Revision = "_ZN4mlir13iree_compiler15getIreeRevisionB5cxx11Ev",
    /// `PluginRegistrar::registerPlugin`.
    RegisterPlugin = "_ZN4mlir13iree_compiler15PluginRegistrar14registerPluginESt10unique_ptrINS0_26AbstractPlugin\
        RegistrationESt14default_deleteIS3_EE",
    /// `OptionsBinder::opt<std::string>`, with a description, a callback and a category.
    BindText = "_ZN4mlir13iree_compiler13OptionsBinder3optINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEES8_\
        JN4llvm2cl4descENSA_2cbIvRKS8_EENSA_3catEEEEvNS9_9StringRefERT0_DpT1_",
    /// `OptionsBinder::opt<bool>`, with a category and a description.
    BindSwitch = "_ZN4mlir13iree_compiler13OptionsBinder3optIbbJN4llvm2cl3catENS4_4descEEEEvNS3_9StringRefERT0_DpT1_",
    /// `llvm::cl::getGeneralCategory()`.
    GeneralCategory = "_ZN4llvm2cl18getGeneralCategoryEv",
    /// `TargetFactoryList<TargetDevice>::add`.
    AddDevice = "_ZN4mlir13iree_compiler4IREE3HAL17TargetFactoryListINS2_12TargetDeviceEE3addEN4llvm9StringRef\
        ESt8functionIFSt10shared_ptrIS4_EvEE",
    /// `TargetFactoryList<TargetBackend>::add`.
    AddBackend = "_ZN4mlir13iree_compiler4IREE3HAL17TargetFactoryListINS2_13TargetBackendEE3addEN4llvm9StringRef\
        ESt8functionIFSt10shared_ptrIS4_EvEE",
    /// `TargetRegistry::getTargetBackend`.
    FindBackend = "_ZNK4mlir13iree_compiler4IREE3HAL14TargetRegistry16getTargetBackendEN4llvm9StringRefE",
    /// `TargetDevice::buildDeviceTargetMatch`.
    MatchDevice = "_ZNK4mlir13iree_compiler4IREE3HAL12TargetDevice22buildDeviceTargetMatchENS_8LocationENS_5Value\
        ENS2_16DeviceTargetAttrERNS_9OpBuilderE",
    /// `TargetBackend::getSupportedTypes`.
    SupportedTypes = "_ZNK4mlir13iree_compiler4IREE3HAL13TargetBackend17getSupportedTypesEPNS_11MLIRContextE",
    /// `mlir::registerPass`.
    RegisterPass = "_ZN4mlir12registerPassERKSt8functionIFSt10unique_ptrINS_4PassESt14default_deleteIS2_EEvEE",
    /// `DialectRegistry::insert`.
    RegisterDialect = "_ZN4mlir15DialectRegistry6insertENS_6TypeIDEN4llvm9StringRefERKSt8functionIFPNS_7Dialect\
        EPNS_11MLIRContextEEE",
    /// The closure that loads the IRDL dialect itself.
    LoadIrdlDialect = "_ZNSt17_Function_handlerIFPN4mlir7DialectEPNS0_11MLIRContextEEZNS0_15DialectRegistry6insert\
        INS0_4irdl11IRDLDialectEEEvvEUlS4_E_E9_M_invokeERKSt9_Any_dataOS4_",
    /// `irdl::loadDialects`.
    LoadDialects = "_ZN4mlir4irdl12loadDialectsENS_8ModuleOpE",
    /// `DenseResourceElementsAttr::getData`.
    ResourceData = "_ZN4mlir25DenseResourceElementsAttr7getDataEv",
    /// `MLIRContext::getRegisteredOperations`.
    RegisteredOperations = "_ZN4mlir11MLIRContext23getRegisteredOperationsEv",
    /// `OpPassManager::begin`.
    PassesBegin = "_ZN4mlir13OpPassManager5beginEv",
    /// `OpPassManager::end`.
    PassesEnd = "_ZN4mlir13OpPassManager3endEv",
}

struct Library {
    path: PathBuf,
    /// One for each of [`SYMBOLS`].
    addresses: Vec<Option<usize>>,
}

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(read_library);

impl Hidden {
    /// The function's address, if this IREE has it.
    pub fn address(self) -> Option<*const c_void> {
        LIBRARY.as_ref()?.addresses[self as usize].map(|address| address as *const c_void)
    }

    /// # Safety
    /// `F` must be a function pointer with the function's signature.
    pub(crate) unsafe fn function<F>(self) -> F {
        let address = self.address().expect("the plugin refuses an IREE that lacks a function");
        // SAFETY: the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&address) }
    }
}

/// Whether IREE has every function.
pub fn all_found() -> bool {
    LIBRARY.as_ref().is_some_and(|library| library.addresses.iter().all(Option::is_some))
}

/// The file of IREE's library. IREE's own tools lie beside it.
pub fn library_path() -> Option<&'static Path> {
    Some(&LIBRARY.as_ref()?.path)
}

/// Why IREE's library cannot be read, if the system says so. That is no fault of its version.
pub fn read_error() -> Option<(PathBuf, io::Error)> {
    let (path, _) = locate_library()?;
    map(&path).err().map(|error| (path, error))
}

fn map(library: &Path) -> io::Result<memmap2::Mmap> {
    // SAFETY: the loader has this file mapped already, so the process relies on it not changing.
    unsafe { memmap2::Mmap::map(&File::open(library)?) }
}

fn read_library() -> Option<Library> {
    let (path, base) = locate_library()?;
    let file = map(&path).ok()?;
    let sections = FileHeader64::<LittleEndian>::parse(&*file).ok()?.sections(LittleEndian, &*file).ok()?;
    let table = sections.symbols(LittleEndian, &*file, SHT_SYMTAB).ok()?;
    let names = sections.section(table.string_section()).ok()?.data(LittleEndian, &*file).ok()?;

    let mut addresses = vec![None; SYMBOLS.len()];
    for symbol in table.iter().filter(|symbol| symbol.st_type() == STT_FUNC) {
        let name = names.get(symbol.st_name(LittleEndian) as usize..)?;
        let matches =
            |wanted: &&str| name.get(wanted.len()) == Some(&0) && name.starts_with(wanted.as_bytes());
        if let Some(index) = SYMBOLS.iter().position(matches) {
            addresses[index] = Some(base + symbol.st_value(LittleEndian) as usize);
        }
    }
    Some(Library { path, addresses })
}

/// The path and the load address of the library that holds IREE's C API.
fn locate_library() -> Option<(PathBuf, usize)> {
    #[repr(C)]
    struct DlInfo {
        file: *const c_char,
        base: *const c_void,
        symbol: *const c_char,
        address: *const c_void,
    }
    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: *mut DlInfo) -> c_int;
    }

    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: `dladdr` fills the structure when it succeeds, and its file name is a C string.
    unsafe {
        if dladdr(crate::sys::ireeCompilerSessionCreate as *const c_void, info.as_mut_ptr()) == 0 {
            return None;
        }
        let info = info.assume_init();
        let path = Path::new(OsStr::from_bytes(CStr::from_ptr(info.file).to_bytes()));
        Some((std::path::absolute(path).ok()?, info.base as usize))
    }
}
