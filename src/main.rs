//! The `receipts` command.

fn main() -> std::process::ExitCode {
    tower_receipts::__cli_main()
}
