//! The `receipts` command.

// Reading JSON is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tower_receipts::__cli_main()
}
