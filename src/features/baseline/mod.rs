//! The three ways back to the size that a Pod's user chose.

pub mod give_back;
pub mod put_back;
pub mod restore;
