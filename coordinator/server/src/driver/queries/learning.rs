//! Queries about what agb has learnt.

use agb_core::{AutoStop, Lesson};
use tonic::Status;

use super::Queries;
use crate::driver::View;

pub(crate) struct KeptLesson {
    pub(crate) lesson: Lesson,
    /// Whether its ticket may yet bring the files that it is about.
    pub(crate) awaits_landing: bool,
}

impl Queries {
    /// Returns the lessons of every repository, the weightiest first.
    pub(crate) async fn lessons(&self) -> Result<Vec<KeptLesson>, Status> {
        let read = |view: &View| {
            let kept = |lesson: &Lesson| KeptLesson {
                awaits_landing: view.core.awaits_landing(lesson),
                lesson: lesson.clone(),
            };
            view.core.lessons().into_iter().map(kept).collect()
        };
        self.driver.read(read).await
    }

    pub(crate) async fn auto_stops(&self) -> Result<Vec<AutoStop>, Status> {
        self.driver.read(|view| view.core.auto_stops().cloned().collect()).await
    }
}
