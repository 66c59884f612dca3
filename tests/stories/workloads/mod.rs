//! Sizes that outlive the Pod: what the controller makes of a workload, and what the agent does for a new Pod.

mod agent;
mod controller;
mod history;
mod hpa;
mod moves;
mod shop;
mod suspensions;
