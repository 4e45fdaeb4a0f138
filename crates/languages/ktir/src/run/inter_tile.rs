//! The reduction across cores, which all form one ring.

use std::sync::Arc;

use super::core::{Core, Future, Value};
use super::memory::Port;
use crate::Result;
use crate::ir::{Block, IntegerSet, Kind, Op, Type};
use crate::latency::Work;
use crate::tensor::Tensor;

impl<'k> Core<'k> {
    /// The group in which `tiles` has this core. `future` gives the groups.
    fn group(&self, op: &Op, future: &Type, tiles: &IntegerSet) -> Result<Option<i64>> {
        let Type::Future(_, groups) = future else { unreachable!("the reader has checked the type") };
        let is_own = |&group: &i64| groups.contains(&[group]) && tiles.contains(&[self.id as i64, group]);
        let mut own = (0..self.function.cores() as i64).filter(is_own);
        match (own.next(), own.next()) {
            (Some(first), Some(second)) => {
                Err(self.fault(op, format!("finds the core in the groups {first} and {second}")))
            }
            (group, _) => Ok(group),
        }
    }

    pub fn produce(
        &mut self,
        port: &mut Port,
        op: &Op,
        producers: &'k IntegerSet,
        body: &'k Block,
    ) -> Result<Value<'k>> {
        let mut partial = None;
        if let Some(group) = self.group(op, self.function.ty(op.results[0]), producers)? {
            let yields = self.call(port, op, body, vec![Value::Data(Tensor::integer(group), None)])?;
            partial = Some((group, self.present(op, &yields[0])?));
        }
        Ok(Value::Future(Arc::new(Future { partial })))
    }

    fn present(&self, op: &Op, value: &Value) -> Result<Tensor> {
        match value {
            Value::Data(tensor, _) => Ok(tensor.clone()),
            _ => Err(self.fault(op, "yields a value that only the consumers of its reduction have")),
        }
    }

    fn future(&self) -> Option<Arc<Future>> {
        if let Some((_, operands)) = &self.waiting
            && let Value::Future(future) = &operands[0]
        {
            Some(future.clone())
        } else {
            None
        }
    }

    /// Finishes the reduction at which it waits. `futures` has that of each core.
    fn reduce(&mut self, port: &mut Port, futures: &[Arc<Future>]) -> Result<()> {
        let Some((op @ Op { kind: Kind::Reduce(consumers, body), .. }, operands)) = self.waiting.take()
        else {
            unreachable!("it waits at a reduction")
        };
        let (function, cores, own) = (self.function, futures.len(), &futures[self.id].partial);
        let group = match own {
            Some((group, _)) => Some(*group),
            None => self.group(op, function.ty(op.operands[0]), consumers)?,
        };
        let mut total = own.as_ref().map_or(operands[1].tensor(), |(_, partial)| partial).clone();
        let id = self.id;
        let arrivals = (1..cores).filter_map(|hops| futures[(id + cores - hops) % cores].partial.as_ref());
        for (_, partial) in arrivals.filter(|(other, _)| Some(*other) == group) {
            let pair = vec![self.fresh(total), self.fresh(partial.clone())];
            let yields = self.call(port, op, body, pair)?;
            total = self.present(op, &yields[0])?;
        }
        let ty = function.ty(op.results[0]);
        self.meter.charge(
            op.definition,
            Work::RingBytes((cores - 1) * ty.elements() * ty.element().stored().bytes()),
        );
        let is_consumer = group.is_some_and(|group| consumers.contains(&[id as i64, group]));
        let result = if is_consumer { self.fresh(total.reshaped(ty.shape())) } else { Value::Absent };
        self.bind(op, &op.results, [result])
    }
}

/// If the cores wait at a reduction, carries it out. Gives whether they did.
pub fn exchange(cores: &mut [Core], port: &mut Port) -> Result<bool> {
    let Some((first, op)) = cores.iter().find_map(|core| Some((core, core.waiting.as_ref()?.0))) else {
        return Ok(false);
    };
    for core in cores.iter() {
        let elsewhere = match &core.waiting {
            Some((other, _)) if std::ptr::eq(*other, op) => continue,
            Some((other, _)) => format!("waits on line {}", other.position.line),
            None => "has finished".into(),
        };
        return Err(first
            .fault(op, format!("is in a deadlock: it needs every core, and core {} {elsewhere}", core.id)));
    }
    let futures: Vec<_> = cores.iter().filter_map(Core::future).collect();
    cores.iter_mut().try_for_each(|core| core.reduce(port, &futures)).map(|()| true)
}
