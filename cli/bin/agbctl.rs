fn main() -> std::process::ExitCode {
    agb::agbctl()
}
