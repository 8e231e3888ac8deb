//! `agbctl logs`.

use std::collections::BTreeMap;

use agb_model::text::printable;
use agb_proto::v1::{LogData, ReadLogRequest};
use anyhow::Result;
use encoding_rs::{Decoder, UTF_8};
use serde_json::json;

use crate::connection::{StreamEnd, read_stream};
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A plan's id, 821, shop#821 or acme/shop#821
    ticket: String,
    /// Go on until the ticket has settled
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

/// How far one task's log has been printed. A piece may end inside a character.
struct Printed {
    bytes: u64,
    decoder: Decoder,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let request = ReadLogRequest { ticket: self.ticket, follow: self.follow, tail_bytes: None };
        let mut tasks = BTreeMap::new();
        let mut print = |piece: LogData| {
            let new = || Printed { bytes: 0, decoder: UTF_8.new_decoder_without_bom_handling() };
            let text = tasks.entry(piece.task).or_insert_with(new).decode_new_part(&piece);
            let plain = |_: &_| printable(&console::strip_ansi_codes(&text));
            match text.is_empty() {
                true => Ok(()),
                false => output::stream(
                    self.format.render(&json!({ "task": piece.task, "text": text }), plain)?,
                ),
            }
        };
        while read_stream(
            home,
            self.follow,
            async |client| client.read_log(request.clone()).await,
            &mut print,
        )
        .await?
            == StreamEnd::Lost
        {}
        Ok(Exit::Success)
    }
}

impl Printed {
    /// Returns the part of `piece` that has not been printed from an earlier stream.
    fn decode_new_part(&mut self, piece: &LogData) -> String {
        let fresh =
            piece.data.get(self.bytes.saturating_sub(piece.offset) as usize..).unwrap_or_default();
        self.bytes += fresh.len() as u64;
        let mut text =
            String::with_capacity(self.decoder.max_utf8_buffer_length(fresh.len()).unwrap_or(0));
        _ = self.decoder.decode_to_string(fresh, &mut text, false);
        text
    }
}
