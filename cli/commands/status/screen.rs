//! The status as a full screen.

use std::io::{self, IsTerminal};
use std::time::Duration;

use agb_model::text::one_line;
use agb_proto::v1::{AgentView, PoolView, Status, TicketView};
use agb_proto::word::{DispatchState, Health, Phase, TicketStage, VariantArray};
use anyhow::Result;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Cell, Row, Table};
use ratatui::{DefaultTerminal, Frame};
use tokio::sync::watch;

use super::watch::Snapshot;
use crate::commands::inbox;
use crate::interrupts::Interrupts;
use crate::output::{self, Tone};

const KEY_PAUSE: Duration = Duration::from_millis(40);
/// The most machines, and the most pools, that are listed.
const MAX_ROWS: usize = 6;
const PAGE: usize = 10;

/// Puts the terminal back as it was, however the screen ends.
struct Screen(DefaultTerminal);

impl Drop for Screen {
    fn drop(&mut self) {
        ratatui::restore();
    }
}

/// Shows each snapshot, until the reader leaves.
pub(super) async fn show(snapshots: &mut watch::Receiver<Snapshot>) -> Result<()> {
    let mut interrupts = Interrupts::listen()?;
    let mut screen = Screen(ratatui::try_init()?);
    let mut top = 0;
    let mut is_stale = true;
    loop {
        while io::stdin().is_terminal() && event::poll(Duration::ZERO)? {
            is_stale = true;
            let Event::Key(key) = event::read()? else { continue };
            top = match key.code {
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Down | KeyCode::Char('j') => top + 1,
                KeyCode::PageDown | KeyCode::Char(' ') => top + PAGE,
                KeyCode::Up | KeyCode::Char('k') => usize::saturating_sub(top, 1),
                KeyCode::PageUp => usize::saturating_sub(top, PAGE),
                _ => top,
            };
        }
        if std::mem::take(&mut is_stale) || snapshots.has_changed()? {
            let snapshot = snapshots.borrow_and_update();
            screen.0.draw(|frame| draw(frame, &snapshot, &mut top))?;
        }
        tokio::select! {
            _ = interrupts.next() => return Ok(()),
            () = tokio::time::sleep(KEY_PAUSE) => {}
        }
    }
}

fn draw(frame: &mut Frame, snapshot: &Snapshot, top: &mut usize) {
    let status = &snapshot.status;
    let height = |rows: usize| Length(if rows == 0 { 0 } else { rows.min(MAX_ROWS) as u16 + 2 });
    let parts = [
        Length(1),
        Length(2),
        height(status.agents.len()),
        height(status.pools.len()),
        Fill(1),
        Length(1),
    ];
    let [health_line, sums, machines, pools, list, keys] =
        Layout::vertical(parts).areas(frame.area());
    let tickets = in_view(status);

    frame.render_widget(health(snapshot), health_line);
    frame.render_widget(summary(&tickets, status), sums);
    let widths = [Length(16), Length(9), Length(7), Length(10), Length(10), Fill(1)];
    let headings = ["MACHINE", "STATE", "SLOTS", "DISK", "MEMORY", ""];
    table(frame, machines, headings, widths, status.agents.iter().take(MAX_ROWS).map(machine));
    let widths = [Length(16), Length(9), Length(28), Fill(1)];
    table(
        frame,
        pools,
        ["POOL", "CALLS", "QUOTA LEFT", ""],
        widths,
        status.pools.iter().take(MAX_ROWS).map(pool),
    );

    let room = usize::from(list.height.saturating_sub(1));
    *top = tickets.len().saturating_sub(room).min(*top);
    let widths = [Length(16), Length(9), Length(8), Length(7), Fill(2), Fill(3)];
    let rows = tickets.iter().skip(*top).take(room).copied().map(ticket);
    table(frame, list, ["TICKET", "PHASE", "STAGES", "FOR", "TITLE", "WHY"], widths, rows);
    let below = tickets.len().saturating_sub(*top + room);
    let more = if below > 0 { format!("   {below} more below") } else { String::new() };
    frame.render_widget(Line::from(format!("q quit   ↑↓ scroll{more}")).dim(), keys);
    if !console::colors_enabled() {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

/// Chooses the tickets to list. Those that need a person come first, and merged ones last.
fn in_view(status: &Status) -> Vec<&TicketView> {
    let is_current = |id: &str| status.runs.iter().any(|run| run.id == id && !run.has_ended());
    let is_latest = |id: &str| status.runs.last().is_some_and(|run| run.id == id);
    let shown = status.tickets.iter().filter(|ticket| {
        ticket.needs.is_some() || is_latest(&ticket.run_id) || is_current(&ticket.run_id)
    });
    let mut tickets: Vec<_> = shown.collect();
    tickets.sort_by_key(|ticket| {
        (
            ticket.needs.is_none(),
            !ticket.stalled,
            ticket.agent.is_none(),
            ticket.phase == Phase::Merged,
        )
    });
    tickets
}

fn health(Snapshot { status, connection_error }: &Snapshot) -> Line<'static> {
    let (colour, line) = match (connection_error, &status.coordinator, status.problems.first()) {
        (Some(connection_error), ..) => {
            (Color::Red, format!("The link is lost: {connection_error}"))
        }
        (_, None, _) => {
            (Color::Yellow, "No coordinator is running. This is the stored state.".to_owned())
        }
        (_, _, Some(problem)) => {
            (if status.health == Health::Red { Color::Red } else { Color::Yellow }, problem.clone())
        }
        (_, Some(coordinator), _) if coordinator.state != DispatchState::Active => {
            (Color::Yellow, format!("The pool is {}.", coordinator.state))
        }
        _ => (Color::Green, "All is well.".to_owned()),
    };
    Line::from(vec!["agb ".bold(), "● ".fg(colour), text(&line).fg(colour)])
}

fn summary(tickets: &[&TicketView], status: &Status) -> Line<'static> {
    let count = |is_counted: fn(&TicketView) -> bool| {
        tickets.iter().filter(|ticket| is_counted(ticket)).count()
    };
    let mut line = format!(
        "{} of {} landed · {} under way · {} for you",
        count(|ticket| ticket.phase == Phase::Merged),
        tickets.len(),
        count(|ticket| ticket.agent.is_some()),
        count(|ticket| ticket.needs.is_some())
    );
    line.extend(
        (status.spent_today_usd > 0.0).then(|| format!(" · ${:.2} today", status.spent_today_usd)),
    );
    line.extend(status.notices.iter().map(|notice| format!(" · {notice}")));
    text(&line).into()
}

fn machine(agent: &AgentView) -> [Cell<'static>; 6] {
    let state = agent.state.to_string().to_lowercase();
    let state = if !agent.online {
        "offline".red()
    } else if agent.state == DispatchState::Active {
        state.green()
    } else {
        state.yellow()
    };
    let free = |gb: Option<f64>| gb.map_or("-".to_owned(), |gb| format!("{gb} GB")).into();
    let slots = format!("{}/{}", agent.slots_in_use, agent.slots);
    let reason = agent.reason.as_deref();
    let [disk, memory] = [agent.disk_free_gb, agent.memory_available_gb].map(free);
    [
        text(&agent.name).into(),
        state.into(),
        slots.into(),
        disk,
        memory,
        text(reason.unwrap_or_default()).into(),
    ]
}

fn pool(pool: &PoolView) -> [Cell<'static>; 4] {
    let colour = match pool.cap {
        0 => Color::Red,
        cap if cap < pool.configured_cap => Color::Yellow,
        _ => Color::Green,
    };
    let quota = match pool.remaining_pct.zip(pool.window.as_ref()) {
        Some((left, window)) => {
            let full = ((left / 10.0).round() as usize).min(10);
            let words = text(&format!("{left}% of {window}"));
            Line::from(vec![
                "━".repeat(full).fg(colour),
                "─".repeat(10 - full).dim(),
                " ".into(),
                words,
            ])
        }
        None => text(&pool.state.to_string()).dim().into(),
    };
    let reset = pool.resets_at.as_deref().map(|at| format!("resets {}", output::time(at)));
    let remark = pool.reason.clone().or(reset).unwrap_or_default();
    [
        text(&pool.name).into(),
        format!("{}/{}", pool.in_use, pool.cap).into(),
        quota.into(),
        text(&remark).into(),
    ]
}

fn ticket(ticket: &TicketView) -> [Cell<'static>; 6] {
    let colour = colour_of(ticket);
    let stages = TicketStage::VARIANTS;
    // The strip of a ticket that is still queued is empty.
    let reached = match stages.iter().position(|&stage| ticket.stage == stage) {
        None | Some(0) => 0,
        Some(index) => index + 1,
    };
    let strip =
        Line::from(vec!["■".repeat(reached).fg(colour), "·".repeat(stages.len() - reached).dim()]);
    let since = ticket.since.parse().map(|since| jiff::Timestamp::now().duration_since(since));
    let age = match since.map_or(0, |age| age.as_secs().max(0)) {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    };
    let why = match inbox::command_for(ticket) {
        Some(command) => format!("`agbctl {command} {}`: {}", ticket.id, ticket.reason),
        None => ticket.reason.clone(),
    };
    let phase = if ticket.stalled { "stalled".to_owned() } else { ticket.phase.to_string() };
    let phase = text(&phase).fg(colour);
    [
        text(&ticket.id).into(),
        phase.into(),
        strip.into(),
        age.into(),
        text(&ticket.title).into(),
        text(&why).into(),
    ]
}

fn colour_of(ticket: &TicketView) -> Color {
    if ticket.stalled || ticket.needs.is_some() {
        return Color::Yellow;
    }
    // On this screen, green means merged and yellow means that somebody should look.
    match Tone::of_phase(&ticket.phase) {
        _ if ticket.phase == Phase::InReview => Color::Cyan,
        _ if ticket.phase == Phase::Cancelled => Color::Reset,
        Tone::Good => Color::Green,
        Tone::Bad => Color::Red,
        Tone::Warning => Color::Yellow,
        Tone::Idle => Color::Reset,
        Tone::Busy => Color::Cyan,
    }
}

fn table<const N: usize>(
    frame: &mut Frame,
    area: Rect,
    headings: [&'static str; N],
    widths: [Constraint; N],
    rows: impl Iterator<Item = [Cell<'static>; N]>,
) {
    let table = Table::new(rows.map(Row::new), widths).header(Row::new(headings).bold());
    frame.render_widget(table.column_spacing(2), area);
}

/// Makes text from outside safe to show, so that it cannot control the terminal.
fn text(words: &str) -> Span<'static> {
    one_line(&output::with_local_times(words), 400).into()
}
