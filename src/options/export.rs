//! The flags that ask for firmware.

use std::path::PathBuf;

use coralnpu_firmware::{Form, name};

use super::{OptionError, Settings};

#[derive(Clone, Debug)]
pub struct Export {
    pub directory: PathBuf,
    pub name: String,
    /// A name or an alias.
    pub function: Option<String>,
    pub form: Form,
}

impl Export {
    pub fn parse(settings: &Settings) -> Result<Option<Self>, OptionError> {
        let given @ [name, function, form] =
            ["export-name", "export-function", "export-form"].map(|it| settings.get(it));
        let Some(directory) = settings.get("export-to").path() else {
            let stray = given.into_iter().find(|it| it.is_changed());
            return stray.map_or(Ok(None), |it| Err(it.error("it needs --coralnpu-export-to")));
        };
        name::check(name.text()).map_err(|cause| name.error(cause))?;
        Ok(Some(Self {
            directory,
            name: name.text().to_owned(),
            function: function.is_given().then(|| function.text().to_owned()),
            form: form.choice(&Form::NAMES)?,
        }))
    }
}
