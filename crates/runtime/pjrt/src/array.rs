//! The contents of an array. The NPU shares the host's memory, so one copy serves both devices.

use crate::error::{Code, Result};
use crate::ffi::Aligned;
use crate::shape::Shape;

/// Dense and row-major. It is written once, before anything shares it.
pub struct Array {
    pub shape: Shape,
    pub data: Aligned,
}

impl Array {
    pub fn zeroed(shape: Shape) -> Result<Self> {
        match Aligned::zeroed(shape.bytes) {
            Some(data) => Ok(Self { shape, data }),
            None => Err(Code::ResourceExhausted
                .because(format!("no memory for the {} bytes of {shape}", shape.bytes))),
        }
    }

    /// Gathers an array whose `strides`, in bytes, may be anything. `read` fills a run of the array from
    /// the bytes at an offset from the source's first element.
    pub fn gather(shape: Shape, strides: &[i64], mut read: impl FnMut(isize, &mut [u8])) -> Result<Self> {
        let mut array = Self::zeroed(shape)?;
        let Shape { dimensions, bytes, element } = &array.shape;
        if *bytes == 0 {
            return Ok(array);
        }
        let (mut outer, mut run_bytes) = (dimensions.len(), element.bytes as i64);
        while outer > 0 && (strides[outer - 1] == run_bytes || dimensions[outer - 1] == 1) {
            outer -= 1;
            run_bytes *= dimensions[outer];
        }
        let (mut index, mut offset) = (vec![0; outer], 0);
        for run in array.data.chunks_exact_mut(run_bytes as usize) {
            read(offset as isize, run);
            for axis in (0..outer).rev() {
                index[axis] += 1;
                offset += strides[axis];
                if index[axis] < dimensions[axis] {
                    break;
                }
                offset -= strides[axis] * dimensions[axis];
                index[axis] = 0;
            }
        }
        Ok(array)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shape::Element;

    /// From the bytes 0, 1, 2 and so on. Also counts the runs.
    fn gather(dimensions: &[i64], strides: &[i64], first: isize) -> (Vec<u8>, usize) {
        let shape = Shape::new(Element::named("i8").unwrap(), dimensions.to_vec()).unwrap();
        let mut runs = 0;
        let array = Array::gather(shape, strides, |offset, run| {
            runs += 1;
            run.iter_mut().zip(first + offset..).for_each(|(byte, value)| *byte = value as u8);
        });
        (array.unwrap().data.to_vec(), runs)
    }

    #[test]
    fn any_strides_are_gathered_in_the_longest_runs() {
        assert_eq!(gather(&[2, 1, 3], &[3, 99, 1], 0), (vec![0, 1, 2, 3, 4, 5], 1));
        assert_eq!(gather(&[2, 3], &[1, 2], 0), (vec![0, 2, 4, 1, 3, 5], 6));
        assert_eq!(gather(&[2, 2], &[-4, 1], 4), (vec![4, 5, 0, 1], 2));
        assert_eq!(gather(&[2, 2], &[0, 1], 7), (vec![7, 8, 7, 8], 2));
        assert_eq!(gather(&[], &[], 9), (vec![9], 1));
        assert_eq!(gather(&[3, 0], &[0, 1], 0), (vec![], 0));
    }
}
