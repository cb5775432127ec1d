//! One result.

use serde_json::{Map, Value};

use crate::Benchmark;

/// One checked measurement.
#[derive(Clone, Debug)]
pub struct Row {
    /// The benchmark that it belongs to.
    pub benchmark: Benchmark,
    /// What was run. In a table, the last parameter is the column.
    pub parameters: Map<String, Value>,
    /// The median over the trials.
    pub value: f64,
    /// The value's unit.
    pub unit: &'static str,
    /// The first wrong result, if there was one.
    pub failure: Option<String>,
}
