//! The status as a full screen.

use std::io::{self, IsTerminal};
use std::time::Duration;

use agb_model::text::one_line;
use agb_proto::v1::{AgentView, PoolView, Status, TicketView};
use anyhow::Result;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Cell, Row, Table};
use ratatui::{DefaultTerminal, Frame};
use tokio::sync::watch;

use super::has_ended;
use super::watch::Sight;
use crate::interrupts::Interrupts;
use crate::output;

const KEY_PAUSE: Duration = Duration::from_millis(40);
const STAGES: [&str; 8] = ["claimed", "plan", "build", "gate", "review", "pull", "merge", "done"];
/// Of machines, and of pools.
const MAX_ROWS: usize = 6;
const PAGE: usize = 10;

/// Puts the terminal back as it was, however the screen ends.
struct Screen(DefaultTerminal);

impl Drop for Screen {
    fn drop(&mut self) {
        ratatui::restore();
    }
}

/// Shows each sight, until the reader leaves.
pub(super) async fn show(sights: &mut watch::Receiver<Sight>) -> Result<()> {
    let mut interrupts = Interrupts::listen()?;
    let (mut screen, mut top, mut is_stale) = (Screen(ratatui::try_init()?), 0, true);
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
        if std::mem::take(&mut is_stale) || sights.has_changed()? {
            let sight = sights.borrow_and_update();
            screen.0.draw(|frame| draw(frame, &sight, &mut top))?;
        }
        tokio::select! {
            _ = interrupts.next() => return Ok(()),
            () = tokio::time::sleep(KEY_PAUSE) => {}
        }
    }
}

fn draw(frame: &mut Frame, sight: &Sight, top: &mut usize) {
    let status = &sight.status;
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

    frame.render_widget(health(sight), health_line);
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
    let rows = tickets.iter().skip(*top).take(room).map(|it| ticket(it));
    table(frame, list, ["TICKET", "PHASE", "STAGES", "FOR", "TITLE", "WHY"], widths, rows);
    let below = tickets.len().saturating_sub(*top + room);
    let more = if below > 0 { format!("   {below} more below") } else { String::new() };
    frame.render_widget(Line::from(format!("q quit   ↑↓ scroll{more}")).dim(), keys);
    if !console::colors_enabled() {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

/// What needs a person comes first, and what is over comes last.
fn in_view(status: &Status) -> Vec<&TicketView> {
    let is_current = |id: &str| status.runs.iter().any(|run| run.id == id && !has_ended(run));
    let is_latest = |id: &str| status.runs.last().is_some_and(|run| run.id == id);
    let shown = status
        .tickets
        .iter()
        .filter(|it| it.needs.is_some() || is_latest(&it.run_id) || is_current(&it.run_id));
    let mut tickets: Vec<_> = shown.collect();
    tickets.sort_by_key(|it| {
        (it.needs.is_none(), !it.stalled, it.agent.is_none(), it.phase == "merged")
    });
    tickets
}

fn health(Sight { status, trouble }: &Sight) -> Line<'static> {
    let (colour, line) = match (trouble, &status.coordinator, status.problems.first()) {
        (Some(trouble), ..) => (Color::Red, format!("The link is lost: {trouble}")),
        (_, None, _) => {
            (Color::Yellow, "No coordinator is running. This is the stored state.".to_owned())
        }
        (_, _, Some(problem)) => {
            (if status.health == "red" { Color::Red } else { Color::Yellow }, problem.clone())
        }
        (_, Some(it), _) if it.state != "ACTIVE" => {
            (Color::Yellow, format!("The pool is {}.", it.state))
        }
        _ => (Color::Green, "All is well.".to_owned()),
    };
    Line::from(vec!["agb ".bold(), "● ".fg(colour), text(&line).fg(colour)])
}

fn summary(tickets: &[&TicketView], status: &Status) -> Line<'static> {
    let count =
        |is_counted: fn(&TicketView) -> bool| tickets.iter().filter(|it| is_counted(it)).count();
    let mut line = format!(
        "{} of {} landed · {} under way · {} for you",
        count(|it| it.phase == "merged"),
        tickets.len(),
        count(|it| it.agent.is_some()),
        count(|it| it.needs.is_some())
    );
    line.extend(
        (status.spent_today_usd > 0.0).then(|| format!(" · ${:.2} today", status.spent_today_usd)),
    );
    line.extend(status.notices.iter().map(|notice| format!(" · {notice}")));
    text(&line).into()
}

fn machine(agent: &AgentView) -> [Cell<'static>; 6] {
    let state = match agent.state.as_str() {
        _ if !agent.online => "offline".red(),
        "ACTIVE" => "active".green(),
        state => state.to_lowercase().yellow(),
    };
    let free = |gb: Option<f64>| gb.map_or("-".to_owned(), |gb| format!("{gb} GB")).into();
    let (slots, reason) =
        (format!("{}/{}", agent.slots_in_use, agent.slots), agent.reason.as_deref());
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
            let words = text(&format!("{left:.0}% of {window}"));
            Line::from(vec![
                "━".repeat(full).fg(colour),
                "─".repeat(10 - full).dim(),
                " ".into(),
                words,
            ])
        }
        None => text(&pool.state).dim().into(),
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
    let colour = match ticket.phase.as_str() {
        _ if ticket.stalled || ticket.needs.is_some() => Color::Yellow,
        "merged" => Color::Green,
        "failed" | "blocked" => Color::Red,
        "paused" | "parked" => Color::Yellow,
        "pending" | "cancelled" => Color::Reset,
        _ => Color::Cyan,
    };
    let reached = STAGES.iter().position(|stage| *stage == ticket.stage).map_or(0, |at| at + 1);
    let strip =
        Line::from(vec!["■".repeat(reached).fg(colour), "·".repeat(STAGES.len() - reached).dim()]);
    let since = ticket.since.parse().map(|since| jiff::Timestamp::now().duration_since(since));
    let age = match since.map_or(0, |it| it.as_secs().max(0)) {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    };
    let why = match ticket.needs.as_deref() {
        Some("approval") => format!("`agbctl approve {}`: {}", ticket.id, ticket.reason),
        Some(verb @ ("answer" | "retry")) => {
            format!("`agbctl {verb} {}`: {}", ticket.id, ticket.reason)
        }
        _ => ticket.reason.clone(),
    };
    let phase = text(if ticket.stalled { "stalled" } else { &ticket.phase }).fg(colour);
    [
        text(&ticket.id).into(),
        phase.into(),
        strip.into(),
        age.into(),
        text(&ticket.title).into(),
        text(&why).into(),
    ]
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

/// Other people's words, which must not steer the terminal.
fn text(words: &str) -> Span<'static> {
    one_line(words, 400).into()
}
