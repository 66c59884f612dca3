//! Policies: what the controller writes on a Pod, and what the agent makes of it.

pub mod boost;
pub mod controller;
mod costs;
mod settings;
mod starts;

use serde_json::Value;

use crate::world::pod::SimPod;

impl SimPod {
    /// Gives the Pod these fields as its policy, with every block from `ResizePolicy/web`.
    pub fn govern(&mut self, yaml: &str) -> &mut Self {
        let mut policy: Value = serde_saphyr::from_str(yaml).unwrap();
        for (field, value) in policy.as_object_mut().unwrap() {
            let blocks = match field.as_str() {
                "guard" => vec![value],
                "rescue" | "boost" | "rightSize" | "yield" | "runtime" => {
                    value.as_object_mut().unwrap().values_mut().collect()
                }
                _ => Vec::new(),
            };
            for block in blocks {
                block["from"] = "ResizePolicy/web".into();
            }
        }
        (policy["version"], policy["uid"]) = (1.into(), (*self.api.id.uid).into());
        self.annotate("policy", &policy.to_string())
    }

    pub fn set_ready(&mut self, is_ready: bool) -> &mut Self {
        self.unready = self.api.containers.iter().filter(|_| !is_ready).map(|each| each.name.clone()).collect();
        self.touch();
        self
    }
}
