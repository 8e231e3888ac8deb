//! The checks and the effects of a landing.

use agb_model::Work;

use super::Story;
use crate::tests::fixtures::{self, commit, passed, tree};
use crate::tests::inputs::Inputs;
use crate::{Composition, Delivery, Effect, EffectResult};

impl Story {
    pub(crate) fn pass_check(&mut self, name: &str) {
        let granted = self.granted(name);
        assert!(matches!(granted.work, Work::Check(_)), "{name} is {}", self.standing(name));
        self.finish(&granted, passed());
    }

    /// The effects that wait for their results, oldest first.
    pub(crate) fn effects(&self) -> Vec<Effect> {
        self.effects
            .iter()
            .map(|&effect| self.core().effect_input(effect).unwrap().effect)
            .collect()
    }

    /// Gives the oldest effect its result.
    pub(crate) fn answer(&mut self, result: impl Into<Option<EffectResult>>) {
        let effect = self.effects.remove(0);
        self.step(|core| core.finish_effect(effect, result.into()));
    }

    /// Composes the waiting candidate on a base, whose commit and tree are named by `base`.
    pub(crate) fn compose(&mut self, base: &str) -> Composition {
        self.batch(base).remove(0)
    }

    /// Composes the waiting candidate on `base`, and returns its riders' commits too.
    pub(crate) fn batch(&mut self, base: &str) -> Vec<Composition> {
        let job = self.core().effect_input(self.effects[0]).unwrap();
        let layers = fixtures::batch(&job, &commit(base), &tree(base));
        self.answer(EffectResult::Composed(
            layers[0].clone(),
            layers[1..].iter().cloned().map(Some).collect(),
        ));
        layers
    }

    pub(crate) fn deliver(&mut self) {
        let effects = self.effects();
        let [Effect::Deliver(composition), ..] = &effects[..] else { panic!("{effects:?}") };
        let commit = composition.commit.clone();
        self.answer(EffectResult::Delivered(Delivery::Merged { commit }));
    }

    /// Takes a ticket's candidate through its landing.
    pub(crate) fn land(&mut self, name: &str) {
        self.compose("base");
        self.pass_check(name);
        self.deliver();
        assert!(self.ticket(name).delivery().is_some(), "{name} is {}", self.standing(name));
    }

    /// Takes a ticket from its build to the base.
    pub(crate) fn merge(&mut self, name: &str) {
        self.succeed(name);
        self.land(name);
    }
}
