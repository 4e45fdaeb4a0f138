//! The lists of operators that the compiler may place on the NPU, one for each source format.
//!
//! Those of TFLite and ONNX are the importers' own. That of MLIR is a data file.

use std::collections::HashSet;

use serde::Deserialize;

use crate::operators::Format;

const SCHEMA: &str = "coralnpu.op-table.v1";

const MLIR: &str = include_str!("../tables/mlir.json");

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error("is not an operator table: {0}")]
    Json(#[from] serde_json::Error),
    #[error("has the schema {0:?}; expected {SCHEMA:?}")]
    Schema(String),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Table {
    schema: String,
    pub format: Format,
    pub(crate) compiler_version: String,
    #[serde(default = "screening")]
    pub(crate) stance: String,
    operators: HashSet<String>,
    /// How the report names it.
    #[serde(skip)]
    pub(crate) name: String,
}

fn screening() -> String {
    "screening".into()
}

impl Table {
    pub fn parse(name: String, text: &str) -> Result<Self, TableError> {
        let table: Self = serde_json::from_str(text)?;
        if table.schema == SCHEMA {
            Ok(Self { name, ..table })
        } else {
            Err(TableError::Schema(table.schema))
        }
    }

    pub fn built_in() -> Vec<Self> {
        let imported = |format, operators: Vec<&str>| Self {
            schema: SCHEMA.into(),
            format,
            compiler_version: env!("CARGO_PKG_VERSION").into(),
            stance: screening(),
            operators: operators.into_iter().map(String::from).collect(),
            name: String::new(),
        };
        let tflite = imported(Format::Tflite, coralnpu_tflite::operators().collect());
        let onnx = imported(Format::Onnx, coralnpu_onnx::operators().collect());
        let mlir = Self::parse(String::new(), MLIR).expect("the built-in table is well formed");
        let named = |table: Self| Self {
            name: format!("{}@{}", table.format.word(), table.compiler_version),
            ..table
        };
        [tflite, onnx, mlir].map(named).into()
    }

    /// In a table for MLIR, `dialect.*` stands for every operation of the dialect.
    pub fn lists(&self, operator: &str) -> bool {
        let dialect = operator.split_once('.').filter(|_| self.format == Format::Mlir);
        self.operators.contains(operator)
            || dialect.is_some_and(|(dialect, _)| self.operators.contains(&format!("{dialect}.*")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_has_a_table_for_this_version() {
        let tables = Table::built_in();
        let formats: Vec<_> = tables.iter().map(|table| table.format).collect();
        assert_eq!(formats, [Format::Tflite, Format::Onnx, Format::Mlir]);
        assert!(tables.iter().all(|table| table.compiler_version == env!("CARGO_PKG_VERSION")));
    }

    #[test]
    fn the_stance_has_a_default_and_a_star_covers_one_dialect() {
        let text = r#"{"schema": "coralnpu.op-table.v1", "format": "mlir", "compilerVersion": "9",
                       "operators": ["linalg.*", "tosa.add"]}"#;
        let table = Table::parse("mine".into(), text).unwrap();
        assert_eq!(table.stance, "screening");
        assert!(table.lists("linalg.matmul") && table.lists("tosa.add"));
        assert!(!table.lists("tosa.sub") && !table.lists("iree_linalg.sort") && !table.lists("linalg"));
        assert!(matches!(Table::parse("new".into(), &text.replace("v1", "v2")), Err(TableError::Schema(_))));
    }
}
