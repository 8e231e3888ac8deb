fn main() -> std::process::ExitCode {
    agb::agent()
}
