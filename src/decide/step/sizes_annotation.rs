//! An annotation that holds a resources map, such as `resize-agent/max`.

use super::validate;
use crate::model::{Pod, Sizes};

/// Parses the annotation once for each text that it has, and not in every step.
#[derive(Debug, Default)]
pub struct SizesAnnotation {
    parsed: Option<(String, Result<Sizes, String>)>,
}

impl SizesAnnotation {
    /// `None` if the Pod does not have the annotation.
    pub fn read(&mut self, pod: &Pod, text: Option<&String>) -> Option<&Result<Sizes, String>> {
        if self.parsed.as_ref().map(|(known, _)| known) != text {
            self.parsed = text.map(|text| (text.clone(), validate::read(pod, text)));
        }
        self.parsed.as_ref().map(|(_, sizes)| sizes)
    }
}
