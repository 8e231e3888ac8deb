//! `status --watch`, on a terminal and off one.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::Child;
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::json;

use crate::support::{Machine, ticket, wait_for, wait_until};

/// Runs `agbctl` in a terminal emulator.
struct Terminal {
    child: Child,
    keyboard: File,
    emulator: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    fn run(machine: &Machine, line: &str) -> Self {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let name = ptsname(&keyboard, Vec::new()).unwrap();
        let device = File::options()
            .read(true)
            .write(true)
            .open(std::ffi::OsStr::from_bytes(name.as_bytes()))
            .unwrap();
        tcsetwinsize(&device, Winsize { ws_row: 24, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let mut command = machine.agbctl(line);
        let child = command.stdin(device.try_clone().unwrap()).stdout(device).spawn().unwrap();
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(24, 120, 0)));
        let (mut output, screen) = (keyboard.try_clone().unwrap(), emulator.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                screen.lock().unwrap().process(&bytes[..count]);
            }
        });
        Self { child, keyboard, emulator }
    }

    #[track_caller]
    fn await_text(&self, is_full_screen: bool, parts: &[&str]) {
        wait_until(&format!("{parts:?}"), || {
            let screen = self.emulator.lock().unwrap().screen().clone();
            screen.alternate_screen() == is_full_screen
                && parts.iter().all(|part| screen.contents().contains(part))
        });
    }

    fn ends_well(&mut self) {
        assert!(wait_for("the end", || self.child.try_wait().unwrap()).success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        eprintln!("{}", self.emulator.lock().unwrap().screen().contents());
    }
}

#[test]
fn the_full_screen_keeps_titles_as_text_and_ends_with_its_run() {
    let (machine, _repo) = Machine::with_builder("await go; write");
    let mut tax = ticket("tax", &[]);
    tax["title"] = json!("Tax \u{1b}[?1049l\u{9b}2J it");
    machine.plan("true", [tax, ticket("cart", &["tax"])]);
    let run = machine.start("run plan.json");
    machine.await_reason("tax", "round 1");
    let mut terminal = Terminal::run(&machine, "status --watch");
    terminal.await_text(
        true,
        &["All is well", "0 of 2 landed", "■■■·····", "Tax [?1049l2J it", "waits for tax"],
    );
    machine.mark("go");
    terminal.ends_well();
    terminal.await_text(false, &["finished, 2 of 2 done"]);
    run.finish().exits(0);
    machine.run("status --watch").exits(0);
}

#[test]
fn it_scrolls_and_a_key_ends_it() {
    let (machine, _repo) = Machine::with_builder("await go");
    let others = (1..40).map(|number| ticket(&format!("t{number}"), &["t0"]));
    machine.plan("true", [ticket("t0", &[])].into_iter().chain(others));
    let _run = machine.start("run plan.json");
    machine.await_reason("t0", "round 1");
    let mut terminal = Terminal::run(&machine, "status --watch --stay");
    terminal.await_text(true, &["more below"]);
    terminal.keyboard.write_all(b"    ").unwrap();
    terminal.await_text(true, &["t39"]);
    terminal.keyboard.write_all(b"q").unwrap();
    terminal.ends_well();
    terminal.await_text(false, &[]);
}
