// Implements IREE's C++ plugin interfaces by forwarding to Rust (src/iree).
//
// IREE ships no headers. Each class below repeats the virtual table of the
// IREE class that it names, in order, so none may be added to or rearranged.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// llvm::StringRef.
struct StringRef {
  const char* data;
  size_t size;
};

// IREE's hidden functions, which Rust finds.
struct IreeFunctions {
  void* registerPlugin;
  void* bindText;
  void* bindSwitch;
  void* generalCategory;
  void* addDevice;
  void* addBackend;
  void* findBackend;
  void* matchDevice;
  void* supportedTypes;
  void* registerPass;
  void* registerDialect;
};

// Defined in src/iree/callbacks.rs.
extern "C" {
void coralnpu_register_passes();
void coralnpu_register_dialect(void* registry);
void coralnpu_declare_flags(void* binder);
void* coralnpu_session_create(void* binder);
void coralnpu_session_destroy(void* session);
bool coralnpu_session_activate(void* session, void* context);
void coralnpu_session_extend_input(void* session, void* passes);
void coralnpu_session_extend_preprocessing(void* session, void* passes);
bool coralnpu_session_offers_device(void* session);
void* coralnpu_device_target(void* context, void* stubTarget);
void* coralnpu_executable_target(void* context, bool withHost);
}

// Not an unnamed namespace: that would let the compiler call these classes'
// methods directly, even on objects that IREE made.
namespace shim {

constexpr StringRef kName = {"coralnpu", 8};

IreeFunctions iree;

template <class Signature>
Signature* as(void* function) {
  return reinterpret_cast<Signature*>(function);
}

// llvm::SmallVector<Attribute, 4>, and the start of every larger one.
struct AttributeVector {
  void** data = storage;
  uint32_t size = 0;
  uint32_t capacity = 4;
  void* storage[4] = {};
};

// A class that is returned through memory, and that only IREE looks into.
struct Opaque {
  ~Opaque();
};

// IREE::HAL::TargetBackend. It only lets the name be used: no executable of
// this backend is left by the time that IREE translates them.
struct Backend {
  explicit Backend(bool withHost) : withHost(withHost) {}
  virtual ~Backend() = default;
  virtual std::string getLegacyDefaultDeviceID() const { return kName.data; }
  virtual void getDefaultExecutableTargets(void* context, StringRef, void*,
                                           AttributeVector& targets) const {
    if (targets.size < targets.capacity)
      targets.data[targets.size++] =
          coralnpu_executable_target(context, withHost);
  }
  virtual void getHostExecutableTargets(void*, StringRef, void*, void*) const {}
  virtual Opaque getSupportedTypes(void* context) const {
    return as<Opaque(const void*, void*)>(iree.supportedTypes)(this, context);
  }
  virtual void getDependentDialects(void*) const {}
  virtual void buildConfigurationPassPipeline(void*, void*) {}
  virtual void buildTranslationPassPipeline(void*, void*) {}
  virtual void buildLinkingPassPipeline(void*) {}
  virtual bool serializeExecutable(const void*, void*, void*) { return false; }

  bool withHost;
};

// IREE::HAL::TargetDevice.
struct Device {
  virtual ~Device() = default;
  virtual void* getDefaultDeviceTarget(void* context, void* registry) const {
    AttributeVector targets;
    as<std::shared_ptr<Backend>(void*, StringRef)>(iree.findBackend)(
        registry, {"llvm-cpu", 8})
        ->getDefaultExecutableTargets(context, {"local", 5}, nullptr, targets);
    return coralnpu_device_target(context, targets.data[0]);
  }
  virtual std::optional<void*> getHostDeviceTarget(void*, void*) const {
    return {};
  }
  virtual void* buildDeviceTargetMatch(void* location, void* device,
                                       void* target, void* builder) const {
    return as<void*(const void*, void*, void*, void*, void*)>(iree.matchDevice)(
        this, location, device, target, builder);
  }
};

// AbstractPluginSession.
struct Session {
  explicit Session(void* binder) : state(coralnpu_session_create(binder)) {}
  virtual ~Session() { coralnpu_session_destroy(state); }
  virtual void registerDialects(void*) {}
  virtual void extendInputConversionPreprocessingPassPipeline(void* passes,
                                                              int) {
    coralnpu_session_extend_input(state, passes);
  }
  virtual void populateCustomInputConversionTypes(void*) {}
  virtual void populateDetectedCustomInputConversionTypes(void*, void*) {}
  virtual bool extendCustomInputConversionPassPipeline(void*,
                                                       std::string_view) {
    return false;
  }
  virtual void extendPreprocessingPassPipeline(void* passes) {
    coralnpu_session_extend_preprocessing(state, passes);
  }
  virtual void populateHALTargetDevices(void* list) {
    using Factory = std::function<std::shared_ptr<Device>()>;
    as<void(void*, StringRef, Factory)>(iree.addDevice)(list, kName, [this] {
      return coralnpu_session_offers_device(state) ? std::make_shared<Device>()
                                                   : nullptr;
    });
  }
  virtual void populateHALTargetBackends(void* list) {
    using Factory = std::function<std::shared_ptr<Backend>()>;
    // IREE does not split --iree-hal-target-backends at commas.
    for (std::string_view name :
         {"coralnpu", "llvm-cpu,coralnpu", "coralnpu,llvm-cpu"})
      as<void(void*, StringRef, Factory)>(iree.addBackend)(
          list, {name.data(), name.size()},
          [name] { return std::make_shared<Backend>(name != kName.data); });
  }
  virtual void onRegisterDialects(void*) {}
  virtual bool onActivate() {
    return coralnpu_session_activate(state, context);
  }

  void* context = nullptr;  // IREE sets this.
  void* state;
};

// AbstractPluginRegistration.
struct Registration {
  enum class ActivationPolicy { kExplicit, kDefault };

  virtual ~Registration() = default;
  virtual ActivationPolicy getActivationPolicy() {
    return ActivationPolicy::kDefault;
  }
  virtual void globalInitialize() {}
  virtual void registerPasses() { coralnpu_register_passes(); }
  virtual void initializeCLI() {
    // An OptionsBinder with no scope stands for the command line.
    alignas(std::max_align_t) static char commandLine[256];
    coralnpu_declare_flags(commandLine);
  }
  virtual void registerGlobalDialects(void* registry) {
    coralnpu_register_dialect(registry);
  }
  virtual std::unique_ptr<Session> createUninitializedSession(void* binder) {
    return std::make_unique<Session>(binder);
  }

  std::string id = kName.data;  // IREE reads this.
};

// mlir::Pass, of which only the virtual destructor matters here.
struct Pass {
  virtual ~Pass() = default;
};

}  // namespace shim

using namespace shim;

// Declared in src/iree/shim.rs.
extern "C" {

void shim_register_plugin(const IreeFunctions* functions, void* registrar) {
  iree = *functions;
  as<void(void*, std::unique_ptr<Registration>)>(iree.registerPlugin)(
      registrar, std::make_unique<Registration>());
}

void shim_register_pass(void* (*create)(size_t), size_t index) {
  using Factory = std::function<std::unique_ptr<Pass>()>;
  as<void(const Factory&)>(iree.registerPass)(
      [=] { return std::unique_ptr<Pass>(static_cast<Pass*>(create(index))); });
}

void shim_register_dialect(void* registry, const void* id, StringRef name,
                           void* (*load)(void* context, size_t index),
                           size_t index) {
  using Loader = std::function<void*(void*)>;
  as<void(void*, const void*, StringRef, const Loader&)>(iree.registerDialect)(
      registry, id, name, [=](void* context) { return load(context, index); });
}

void shim_bind_text(void* binder, StringRef name, std::string* value,
                    bool* given, StringRef help) {
  using Callback = std::function<void(const std::string&)>;
  as<void(void*, StringRef, std::string&, StringRef, Callback, void*)>(
      iree.bindText)(
      binder, name, *value, help,
      [given](const std::string&) { *given = true; },
      as<void*()>(iree.generalCategory)());
}

void shim_bind_switch(void* binder, StringRef name, bool* value,
                      StringRef help) {
  as<void(void*, StringRef, bool&, void*, StringRef)>(iree.bindSwitch)(
      binder, name, *value, as<void*()>(iree.generalCategory)(), help);
}

std::string* shim_string_create(StringRef text) {
  return new std::string(text.data, text.size);
}

std::string* shim_string_returned_by(void* function) {
  return new std::string(as<std::string()>(function)());
}

StringRef shim_string_view(const std::string* text) {
  return {text->data(), text->size()};
}

void shim_string_destroy(std::string* text) { delete text; }

}  // extern "C"
