//! Reads and writes a flat tensor at an address: by slices where that is a box, and else element by element.

use coralnpu_ktir::ir::Dtype;
use coralnpu_ktir::tensor::Tensor;

use crate::address::Address;
use crate::builder::{Builder, Ssa};
use crate::compute::{MAX_ELEMENTS, MAX_TABLE};
use crate::dependence::Access;
use crate::value::{Held, Label, Value, dimension, extents, union, volume};
use crate::window::{Flat, Nested, Window};
use crate::{Lowering, Result, Stop};

/// At each point of `labels` where `mask` holds, `value` goes to `address`.
#[derive(Clone, Copy)]
struct Store<'s> {
    address: &'s Address,
    value: &'s Value,
    labels: &'s [Label],
    mask: &'s Value,
}

/// The element at `index` if that is below `length`, and else `other`.
fn element_or(out: &mut Builder, tensor: &Ssa, index: &Ssa, length: &Ssa, other: &Ssa) -> Ssa {
    let (inside, first) = (out.compare("ult", index, length), out.integer(0, Dtype::I32));
    let index = out.elementwise("arith.select", &[&inside, index, &first]);
    let element = out.extract(tensor, &[index]);
    out.elementwise("arith.select", &[&inside, &element, other])
}

impl Lowering<'_> {
    fn array(&self, array: usize) -> Flat {
        self.arrays[array].clone().expect("the signature has made an array of each view's base")
    }

    pub fn load(&mut self, array: usize, address: &Address) -> Result<Value> {
        self.accesses.push(Access {
            array,
            is_store: false,
            address: address.clone(),
            mask: self.mask.clone(),
        });
        self.read(&self.array(array), address)
    }

    /// The NPU has no 64-bit elements, so of such an index it reads the low half.
    pub fn load_index(&mut self, array: usize, address: &Address) -> Result<Value> {
        let (flat, mut index) = (self.array(array), self.load(array, address)?);
        if index.element == Dtype::I64 && flat.length.is_none() {
            let (halves, mut doubled) = (Flat::of(self.out.halves(&flat.tensor)), Address::default());
            for term in Self::terms(address) {
                self.advance(&mut doubled, &term, &Value::index(2))?;
            }
            index = self.read(&halves, &doubled)?;
        }
        self.convert(index, Dtype::Index)
    }

    /// `tile` has the labels of the tile, of which the address and the value may lack some.
    pub fn store(&mut self, array: usize, address: &Address, value: &Value, tile: &[Label]) -> Result<()> {
        self.accesses.push(Access {
            array,
            is_store: true,
            address: address.clone(),
            mask: self.mask.clone(),
        });
        self.arrays[array] =
            Some(self.write(&self.array(array), address, value, tile, &self.mask.clone())?);
        Ok(())
    }

    /// The box of `labels` at an address, if it is one and its window is not too large.
    fn nested(address: &Address, labels: &[Label]) -> Option<Nested> {
        let mut affine = address
            .affine(labels)
            .filter(|_| address.tensors.is_empty() && volume(labels) <= MAX_ELEMENTS)?;
        // Nothing is known of how a host offset is aligned.
        let start = if address.host.is_some() { std::mem::take(&mut affine.start) } else { 0 };
        let nested = Nested::of(&affine).filter(|it| it.window(None).length <= 4 * MAX_ELEMENTS)?;
        Some(Nested { start: nested.start + start, ..nested })
    }

    /// All terms of an address as values.
    fn terms(address: &Address) -> Vec<Value> {
        let terms = address.tables.iter().chain(&address.tensors).cloned();
        [Value::index(0)].into_iter().chain(terms).chain(address.host.clone().map(Value::host)).collect()
    }

    pub fn read(&mut self, flat: &Flat, address: &Address) -> Result<Value> {
        let (mut labels, element) = (address.labels(), flat.tensor.element());
        if let Some(nested) = Self::nested(address, &labels) {
            let window = self.out.read_window(flat, &nested.window(address.host.as_ref()));
            let grid = self.out.reshape(&window, &nested.grid);
            let part = self.out.slice(&grid, &nested.offsets, &nested.sizes);
            let tensor = self.out.reshape(&part, &extents(&nested.labels));
            return Ok(Value { held: Held::Computed(tensor), labels: nested.labels, element });
        }
        labels.sort_unstable();
        let (least, most) = address.range();
        let is_known = address.tensors.is_empty() && address.host.is_none();
        let is_inside =
            is_known && least >= 0 && flat.static_length().is_some_and(|length| most < length as i64);
        let length =
            flat.length.clone().map_or_else(|| Value::index(flat.tensor.shape()[0] as i64), Value::host);
        let inputs = [vec![length, Value::zero(element)], Self::terms(address)].concat();
        self.generic(&inputs.iter().collect::<Vec<_>>(), (&labels, &[]), (element, None), |out, it| {
            let index = it[3..inputs.len()]
                .iter()
                .fold(it[2].clone(), |sum, term| out.elementwise("arith.addi", &[&sum, term]));
            if is_inside {
                out.extract(&flat.tensor, &[index])
            } else {
                element_or(out, &flat.tensor, &index, &it[0], &it[1])
            }
        })
    }

    /// Writes where `mask` holds. Of two points with one address, the later stays.
    pub fn write(
        &mut self,
        flat: &Flat,
        address: &Address,
        value: &Value,
        tile: &[Label],
        mask: &Value,
    ) -> Result<Flat> {
        if mask.as_table().is_none() {
            return Err(Stop::NeedsOrder);
        }
        let (mut address, mut value, mut mask) = (address.clone(), value.clone(), mask.clone());
        for label in mask.labels.clone() {
            let (mut first, mut last) = (usize::MAX, 0);
            let along = Address { tables: vec![Value::ramp(label, 0, 1)], ..Address::default() };
            along.visit(&union([&mask.labels[..], &[label]]), &mask, |_, index| {
                (first, last) = (first.min(index as usize), last.max(index as usize))
            });
            if first <= last && last - first + 1 < label.extent {
                for it in address.tables.iter_mut().chain(&mut address.tensors).chain([&mut value, &mut mask])
                {
                    *it = self.narrow(it, label.name, first, last - first + 1);
                }
            }
        }
        let mut labels = union([&address.labels()[..], &value.labels, &mask.labels, tile]);
        labels.sort_unstable();
        let store = Store { address: &address, value: &value, labels: &labels, mask: &mask };
        if mask.is_zero() {
            Ok(flat.clone())
        } else if !address.tensors.is_empty() {
            self.scatter(flat, store)
        } else if let Some(nested) =
            Self::nested(&address, &labels).filter(|_| Self::mask_is_idle(flat, &address, &mask))
        {
            let window = nested.window(address.host.as_ref());
            let part = self.tensor(&value, &nested.labels)?;
            let mut contents = self.out.reshape(&part, &nested.sizes);
            if nested.sizes != nested.grid {
                let old = self.out.read_window(flat, &window);
                let grid = self.out.reshape(&old, &nested.grid);
                contents = self.out.insert(&contents, &grid, &nested.offsets);
            }
            let contents = self.out.reshape(&contents, &[window.length]);
            Ok(self.out.write_window(flat, &window, &contents))
        } else {
            self.write_by_table(flat, store)
        }
    }

    /// Whether all points that the mask turns off are past the end, where writes are dropped anyway.
    fn mask_is_idle(flat: &Flat, address: &Address, mask: &Value) -> bool {
        let Some(length) = flat.static_length().filter(|_| address.host.is_none()) else {
            return mask.labels.is_empty();
        };
        let (outer, inner) = address
            .tables
            .iter()
            .cloned()
            .partition(|it| it.labels.iter().any(|label| mask.labels.contains(label)));
        let [outer, inner] = [outer, inner].map(|tables| Address { tables, ..Address::default() });
        let (labels, least) = (union([&outer.labels()[..], &mask.labels]), inner.range().0);
        let inside = |mask: &Value| {
            let mut count = 0;
            outer.visit(&labels, mask, |_, start| count += usize::from(start + least < length as i64));
            count
        };
        mask.labels.is_empty() || inside(mask) == inside(&Value::truth())
    }

    /// With known addresses, a table can tell each element of the array which value it gets.
    fn write_by_table(&mut self, flat: &Flat, store: Store) -> Result<Flat> {
        let Store { address, value, labels, mask } = store;
        if volume(labels) > MAX_ELEMENTS {
            return Err(Stop::NeedsOrder);
        }
        let (floor, mut least, mut most) =
            (if address.host.is_some() { -(1 << 40) } else { 0 }, i64::MAX, i64::MIN);
        let wanted = floor
            ..flat.static_length().filter(|_| address.host.is_none()).map_or(1 << 40, |length| length as i64);
        address.visit(labels, mask, |_, at| {
            if wanted.contains(&at) {
                (least, most) = (least.min(at), most.max(at));
            }
        });
        if least > most {
            return Ok(flat.clone());
        }
        let window =
            Window { host: address.host.as_ref(), start: least, length: (most - least + 1) as usize };
        if window.length > 4 * MAX_TABLE {
            return if self.axes.is_empty() { self.scatter(flat, store) } else { Err(Stop::NeedsOrder) };
        }
        let mut sources = vec![-1; window.length];
        address.visit(labels, mask, |point, at| {
            if wanted.contains(&at) {
                sources[(at - least) as usize] = point as i64;
            }
        });
        let (label, element) = (vec![dimension(0, window.length)], flat.tensor.element());
        let sources = Value {
            held: Held::Known(Tensor::of_integers(&[window.length], sources)),
            labels: label.clone(),
            element: Dtype::Index,
        };
        let old = Value {
            held: Held::Computed(self.out.read_window(flat, &window)),
            labels: label.clone(),
            element,
        };
        let (values, count) = (self.tensor(value, labels)?, volume(labels));
        let values = self.out.reshape(&values, &[count]);
        let new = self.generic(
            &[&sources, &Value::index(count as i64), &old],
            (&label, &[]),
            (element, None),
            |out, it| element_or(out, &values, &it[0], &it[1], &it[2]),
        )?;
        let contents = self.tensor(&new, &label)?;
        Ok(self.out.write_window(flat, &window, &contents))
    }

    /// Points that are off, or outside the array, go to a spare element after it.
    fn scatter(&mut self, flat: &Flat, store: Store) -> Result<Flat> {
        let Store { address, value, labels, mask } = store;
        let Some(length) = flat.static_length() else {
            return self.refuse(
                "a store at addresses that only a run knows needs the array's shape; give it with --arg",
            );
        };
        let (spare, mut index) = (Value::index(length as i64), Value::index(0));
        for term in Self::terms(address) {
            index = self.op("arith.addi", &[&index, &term])?;
        }
        let index = self.op("arith.minui", &[&index, &spare])?;
        let index = self.op("arith.select", &[mask, &index, &spare])?;
        let (values, indices) = (self.tensor(value, labels)?, self.tensor(&index, labels)?);
        let [values, indices] = [values, indices].map(|it| self.out.reshape(&it, &[volume(labels)]));
        let window = Window { host: None, start: 0, length: length + 1 };
        let old = self.out.read_window(flat, &window);
        let new = self.out.scatter(&values, &indices, &old);
        Ok(self.out.write_window(flat, &window, &new))
    }
}
