fn main() -> std::process::ExitCode {
    agb::coordinator()
}
