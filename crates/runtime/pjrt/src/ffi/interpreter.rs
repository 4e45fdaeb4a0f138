//! Calls Python source in the process's interpreter, through CPython's stable ABI.
//!
//! The symbols are looked up at run time, so the library builds without Python and suits every version.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::{mem, slice};

type Raw = *mut c_void;

/// The text of an exception.
type Result<T> = std::result::Result<T, String>;

macro_rules! api {
    ($($name:ident: $type:ty,)*) => {
        #[allow(non_snake_case)]
        struct Api {
            $($name: $type,)*
        }

        impl Api {
            fn find() -> Option<Self> {
                // SAFETY: each type is the one that the stable ABI gives that name.
                unsafe {
                    Some(Self {$($name: {
                        let name = concat!(stringify!($name), "\0").as_ptr().cast();
                        let symbol = NonNull::new(libc::dlsym(libc::RTLD_DEFAULT, name))?;
                        mem::transmute::<NonNull<c_void>, $type>(symbol)
                    },)*})
                }
            }
        }
    };
}

api! {
    Py_IsInitialized: extern "C" fn() -> c_int,
    PyGILState_Ensure: unsafe extern "C" fn() -> c_int,
    PyGILState_Release: unsafe extern "C" fn(c_int),
    Py_DecRef: unsafe extern "C" fn(Raw),
    Py_CompileString: unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> Raw,
    PyEval_EvalCode: unsafe extern "C" fn(Raw, Raw, Raw) -> Raw,
    PyEval_GetBuiltins: unsafe extern "C" fn() -> Raw,
    PyDict_SetItemString: unsafe extern "C" fn(Raw, *const c_char, Raw) -> c_int,
    PyModule_New: unsafe extern "C" fn(*const c_char) -> Raw,
    PyModule_GetDict: unsafe extern "C" fn(Raw) -> Raw,
    PyObject_GetAttrString: unsafe extern "C" fn(Raw, *const c_char) -> Raw,
    PyObject_CallObject: unsafe extern "C" fn(Raw, Raw) -> Raw,
    PyObject_Str: unsafe extern "C" fn(Raw) -> Raw,
    PySequence_GetItem: unsafe extern "C" fn(Raw, isize) -> Raw,
    PyTuple_New: unsafe extern "C" fn(isize) -> Raw,
    PyTuple_SetItem: unsafe extern "C" fn(Raw, isize, Raw) -> c_int,
    PyBytes_FromStringAndSize: unsafe extern "C" fn(*const u8, isize) -> Raw,
    PyBytes_AsStringAndSize: unsafe extern "C" fn(Raw, *mut *const u8, *mut isize) -> c_int,
    PyUnicode_AsEncodedString: unsafe extern "C" fn(Raw, *const c_char, *const c_char) -> Raw,
    PyErr_ExceptionMatches: unsafe extern "C" fn(Raw) -> c_int,
    PyErr_Fetch: unsafe extern "C" fn(*mut Raw, *mut Raw, *mut Raw),
    PyErr_NormalizeException: unsafe extern "C" fn(*mut Raw, *mut Raw, *mut Raw),
    PyErr_Clear: unsafe extern "C" fn(),
    PyErr_SetInterrupt: unsafe extern "C" fn(),
    PyExc_KeyboardInterrupt: &'static usize,
}

/// `Py_file_input`: the source is a module's.
const FILE_INPUT: c_int = 257;

/// A module that is compiled on first use, and then lives as long as the interpreter.
pub struct Script {
    file: &'static str,
    source: &'static str,
    module: OnceLock<usize>,
}

impl Script {
    pub const fn new(file: &'static str, source: &'static str) -> Self {
        Self { file, source, module: OnceLock::new() }
    }

    /// Calls a function that takes `bytes`, and returns a tuple of `N` of them.
    pub fn call<const N: usize>(&self, function: &str, arguments: &[&[u8]]) -> Result<[Vec<u8>; N]> {
        let lock = Lock::take()?;
        let (api, module) = (lock.api, self.module(&lock)?);
        let mut results = [const { Vec::new() }; N];
        // SAFETY: the lock is held, and `own` has checked each object. The tuple takes over its items.
        unsafe {
            let function = lock.own((api.PyObject_GetAttrString)(module, c_string(function).as_ptr()))?;
            let tuple = lock.own((api.PyTuple_New)(arguments.len() as isize))?;
            for (index, bytes) in (0..).zip(arguments) {
                let item = lock.own((api.PyBytes_FromStringAndSize)(bytes.as_ptr(), bytes.len() as isize))?;
                (api.PyTuple_SetItem)(tuple.raw, index, item.release());
            }
            let returned = lock.own((api.PyObject_CallObject)(function.raw, tuple.raw))?;
            for (index, result) in (0..).zip(&mut results) {
                let item = lock.own((api.PySequence_GetItem)(returned.raw, index))?;
                *result = item.bytes().ok_or_else(|| lock.exception())?;
            }
        }
        Ok(results)
    }

    /// Python may switch threads while the source runs. If two get here, the first to finish wins.
    fn module(&self, lock: &Lock) -> Result<Raw> {
        const NAME: &CStr = c"coralnpu_pjrt";
        if let Some(&module) = self.module.get() {
            return Ok(ptr::with_exposed_provenance_mut(module));
        }
        let (api, source, file) = (lock.api, c_string(self.source), c_string(&format!("<{}>", self.file)));
        // SAFETY: the lock is held, and `own` has checked each object. The dictionaries are borrowed.
        let module = unsafe {
            let code = lock.own((api.Py_CompileString)(source.as_ptr(), file.as_ptr(), FILE_INPUT))?;
            let module = lock.own((api.PyModule_New)(NAME.as_ptr()))?;
            let globals = (api.PyModule_GetDict)(module.raw);
            // Native code that imports while the module runs looks for this.
            (api.PyDict_SetItemString)(globals, c"__builtins__".as_ptr(), (api.PyEval_GetBuiltins)());
            lock.own((api.PyEval_EvalCode)(code.raw, globals, globals))?;
            module.release()
        };
        Ok(ptr::with_exposed_provenance_mut(*self.module.get_or_init(|| module.expose_provenance())))
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("our own source has no NUL")
}

/// The interpreter's global lock, which this thread may have held already.
struct Lock {
    api: &'static Api,
    previous: c_int,
}

impl Lock {
    fn take() -> Result<Self> {
        static API: OnceLock<Option<Api>> = OnceLock::new();
        let api = API.get_or_init(Api::find).as_ref().filter(|api| (api.Py_IsInitialized)() != 0);
        let api = api.ok_or("the PJRT plugin compiles and runs programs only inside Python")?;
        // SAFETY: the interpreter is running.
        Ok(Self { api, previous: unsafe { (api.PyGILState_Ensure)() } })
    }

    /// # Safety
    /// `raw` must be a new reference, or null with an exception set.
    unsafe fn own(&self, raw: Raw) -> Result<Object<'_>> {
        if raw.is_null() { Err(self.exception()) } else { Ok(Object { lock: self, raw }) }
    }

    /// Clears the exception that is set. A Ctrl-C is raised again when Python next runs.
    fn exception(&self) -> String {
        let api = self.api;
        let [mut kind, mut value, mut traceback] = [ptr::null_mut(); 3];
        let object = |raw| Object { lock: self, raw };
        // SAFETY: the lock is held, and each reference is new, or null, which only `Py_DecRef` is given.
        unsafe {
            let interrupt = ptr::with_exposed_provenance_mut(*api.PyExc_KeyboardInterrupt);
            let interrupted = (api.PyErr_ExceptionMatches)(interrupt) != 0;
            (api.PyErr_Fetch)(&mut kind, &mut value, &mut traceback);
            (api.PyErr_NormalizeException)(&mut kind, &mut value, &mut traceback);
            let [_kind, value, _traceback] = [kind, value, traceback].map(object);
            let text = value.present().map(|value| object((api.PyObject_Str)(value.raw)));
            let encoded = text.and_then(Object::present).map(|text| {
                object((api.PyUnicode_AsEncodedString)(text.raw, c"utf-8".as_ptr(), c"replace".as_ptr()))
            });
            let bytes = encoded.and_then(Object::present).and_then(|encoded| encoded.bytes());
            (api.PyErr_Clear)();
            if interrupted {
                (api.PyErr_SetInterrupt)();
                return "interrupted".into();
            }
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // SAFETY: it matches the call in `take`, on the same thread.
        unsafe { (self.api.PyGILState_Release)(self.previous) }
    }
}

/// An owned reference.
struct Object<'l> {
    lock: &'l Lock,
    raw: Raw,
}

impl Object<'_> {
    fn present(self) -> Option<Self> {
        (!self.raw.is_null()).then_some(self)
    }

    fn release(self) -> Raw {
        mem::ManuallyDrop::new(self).raw
    }

    /// None, with an exception set, if it is not `bytes`.
    fn bytes(&self) -> Option<Vec<u8>> {
        let (mut start, mut length) = (ptr::null(), 0);
        // SAFETY: the lock is held, and on success the two describe the object's contents.
        unsafe {
            let found = (self.lock.api.PyBytes_AsStringAndSize)(self.raw, &mut start, &mut length) == 0;
            found.then(|| slice::from_raw_parts(start, length as usize).to_vec())
        }
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        // SAFETY: the lock is held, and the reference is ours or null.
        unsafe { (self.lock.api.Py_DecRef)(self.raw) }
    }
}
