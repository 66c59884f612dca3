//! The kubectl plugin.

fn main() -> std::process::ExitCode {
    resize_agent::plugin_main()
}
