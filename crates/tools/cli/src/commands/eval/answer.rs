//! Which class a model's results name.

use std::path::Path;

use crate::data::Port;
use crate::data::classes::{Labels, ranked, reals};
use crate::error::{Error, Result};
use crate::tensor::Tensor;

pub struct Answer {
    /// The position of the result that decides.
    result: usize,
    pub port: Port,
    threshold: Option<f64>,
    /// Not known of a model that gives only a class's number, unless there are labels.
    pub classes: Option<usize>,
    /// Empty, or one for each class.
    pub labels: Vec<String>,
}

impl Answer {
    /// The result that is a class's number decides, or else the only row of scores.
    pub fn new(
        model: &Path,
        ports: &[Port],
        labels: Option<&Labels>,
        threshold: Option<f64>,
    ) -> Result<Self> {
        let with = |test: fn(&Port) -> bool| Vec::from_iter((0..ports.len()).filter(|&it| test(&ports[it])));
        let (numbers, scored) = (with(Port::is_class), with(|port| port.scores().is_some()));
        let ((&[result], _) | (&[], &[result])) = (&numbers[..], &scored[..]) else {
            let all: Vec<_> = ports.iter().map(|port| format!("{:?} ({})", port.name, port.ty)).collect();
            let all = all.join(", ");
            let cause = format!("needs one result that is a class or a row of scores, and gives {all}");
            return Err(Error::file(model, cause + "; --output-tensors chooses one"));
        };
        let port = ports[result].clone();
        if port.ty.shape.len() > 1 && port.ty.shape[0].is_some_and(|batch| batch != 1) {
            return Err(Error::file(model, format!("gives {}, and eval needs a batch of 1", port.ty)));
        }
        if threshold.is_some() != (port.scores() == Some(1)) {
            let cause = match threshold {
                Some(_) => "does not give a single score, so --threshold cannot apply",
                None => "gives one score, so it needs --threshold=X: 0.5 for a probability, or 0 for a logit",
            };
            return Err(Error::file(model, cause));
        }
        let named = if let [only] = scored[..] { &ports[only] } else { &port };
        let scores = named.scores().filter(|&count| count > 1);
        let classes = threshold.map(|_| 2).or(scores).or(labels.map(|it| it.names().len()));
        let labels = classes.map(|classes| named.labels(classes, labels)).transpose()?.unwrap_or_default();
        Ok(Self { result, port, threshold, classes, labels })
    }

    pub fn of(&self, results: &[Tensor]) -> usize {
        let values = reals(&results[self.result], &self.port);
        match (self.threshold, &values[..]) {
            (Some(threshold), &[score]) => usize::from(score > threshold),
            (None, &[number]) => number as usize,
            _ => ranked(&values).first().map_or(0, |best| best.0),
        }
    }
}
