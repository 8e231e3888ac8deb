//! The logs of tasks: a folder for each ticket, and in it a file for each task.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use agb_model::{Slug, TaskId};
use agb_proto::v1::LogData;

const MAX_TASK_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: u64 = 1 << 30;
const PIECE_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub(crate) struct Logs {
    dir: PathBuf,
}

/// The number of bytes that a reader has read of each task's log, by task.
pub(crate) type Cursor = BTreeMap<u64, u64>;

impl Logs {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub(crate) fn write(
        &self,
        ticket: &Slug,
        task: TaskId,
        offset: u64,
        data: &[u8],
    ) -> io::Result<()> {
        if offset.saturating_add(data.len() as u64) > MAX_TASK_BYTES {
            return Ok(());
        }
        let dir = self.dir.join(ticket.as_str());
        fs::create_dir_all(&dir)?;
        let path = dir.join(task.to_string());
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?
            .write_all_at(data, offset)
    }

    /// Returns a cursor from which only the last `bytes` are left to read.
    pub(crate) fn tail(&self, ticket: &Slug, mut bytes: u64) -> Cursor {
        let skip = |(task, size): (u64, u64)| {
            let skipped = size.saturating_sub(bytes);
            bytes -= size - skipped;
            (task, skipped)
        };
        self.sizes(ticket).into_iter().rev().map(skip).collect()
    }

    /// Returns the last `max_bytes` of what is unread, and whether anything before that was skipped.
    pub(crate) fn read_latest(
        &self,
        ticket: &Slug,
        cursor: &mut Cursor,
        max_bytes: u64,
    ) -> io::Result<(Vec<u8>, bool)> {
        let mut has_skipped = false;
        for (task, start) in self.tail(ticket, max_bytes) {
            let read = cursor.entry(task).or_default();
            has_skipped |= start > *read;
            *read = start.max(*read);
        }
        let mut data = Vec::new();
        while let Some(piece) = self.read_next(ticket, cursor)? {
            data.extend(piece.data);
        }
        Ok((data, has_skipped))
    }

    fn sizes(&self, ticket: &Slug) -> BTreeMap<u64, u64> {
        let files = fs::read_dir(self.dir.join(ticket.as_str())).into_iter().flatten().flatten();
        let size_of = |file: fs::DirEntry| {
            Some((file.file_name().to_str()?.parse().ok()?, file.metadata().ok()?.len()))
        };
        files.filter_map(size_of).collect()
    }

    /// Returns the next unread piece, from the earliest task that has one, and moves `cursor` past
    /// it.
    pub(crate) fn read_next(
        &self,
        ticket: &Slug,
        cursor: &mut Cursor,
    ) -> io::Result<Option<LogData>> {
        let dir = self.dir.join(ticket.as_str());
        let sizes = self.sizes(ticket).into_iter();
        let unread = sizes.filter(|(task, size)| *size > cursor.get(task).copied().unwrap_or(0));
        let Some((task, _)) = unread.min() else { return Ok(None) };

        let read = cursor.entry(task).or_default();
        let offset = *read;
        let mut data = Vec::new();
        let mut file = File::open(dir.join(task.to_string()))?;
        file.seek(SeekFrom::Start(offset))?;
        *read += file.take(PIECE_BYTES).read_to_end(&mut data)? as u64;
        Ok(Some(LogData { task, offset, data }))
    }

    /// Deletes the logs that are past their retention, and the oldest of the rest beyond the budget.
    pub(crate) fn prune(&self, retention: Duration) -> io::Result<()> {
        let mut files = Vec::new();
        for ticket in fs::read_dir(&self.dir).into_iter().flatten() {
            for file in fs::read_dir(ticket?.path()).into_iter().flatten() {
                let file = file?;
                let metadata = file.metadata()?;
                files.push((metadata.modified()?, metadata.len(), file.path()));
            }
        }
        files.sort();
        let mut kept_bytes = 0;
        let oldest = SystemTime::now() - retention;
        for (written, bytes, path) in files.into_iter().rev() {
            kept_bytes += bytes;
            if written < oldest || kept_bytes > MAX_TOTAL_BYTES {
                fs::remove_file(&path)?;
                // This fails, as it should, while the ticket has other logs.
                _ = path.parent().map(fs::remove_dir);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use agb_model::DAY;

    use super::*;

    #[test]
    fn logs_read_in_task_order_without_repeats_until_they_expire() {
        let dir = tempfile::tempdir().unwrap();
        let logs = Logs::new(dir.path().to_owned());
        let ticket = "tax-1".parse().unwrap();
        let read_all = || {
            let mut cursor = Cursor::new();
            let pieces = std::iter::from_fn(|| logs.read_next(&ticket, &mut cursor).unwrap());
            String::from_utf8(pieces.flat_map(|piece| piece.data).collect()).unwrap()
        };
        for (task, offset, text) in [(10, 0, "c"), (9, 0, "a"), (9, 0, "ab"), (10, u64::MAX, "x")] {
            logs.write(&ticket, TaskId(task), offset, text.as_bytes()).unwrap();
        }
        assert_eq!(read_all(), "abc");

        let old = File::options().write(true).open(dir.path().join("tax-1/9")).unwrap();
        old.set_modified(SystemTime::now() - DAY * 2).unwrap();
        logs.prune(DAY).unwrap();
        assert_eq!(read_all(), "c");
    }
}
