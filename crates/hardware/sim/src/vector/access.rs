//! Vector loads and stores.

use coralnpu_isa::{Addressing, VReg, VectorAccess};
use coralnpu_target::{ROW_BYTES, VLEN_BYTES, rows_touched};
use coralnpu_timing::Facts;

use crate::Cause;
use crate::cpu::Cpu;

impl Cpu<'_, '_> {
    #[inline]
    pub fn vector_access<const STORE: bool>(
        &mut self,
        access: &VectorAccess,
        facts: &mut Facts,
    ) -> Result<(), Cause> {
        let (base, width) = (self.x(access.base), access.width.bytes());
        let (count, fields) = match access.addressing {
            Addressing::Whole => (u32::from(access.fields) * VLEN_BYTES / width, 1),
            Addressing::Mask => (self.vector.vl.div_ceil(8), 1),
            _ => (self.vector.vl, access.fields.into()),
        };
        facts.misaligned = !base.is_multiple_of(ROW_BYTES);
        let consecutive = !matches!(access.addressing, Addressing::Strided(_) | Addressing::Indexed { .. });
        if consecutive && fields == 1 && !access.masked && self.vector.vstart == 0 {
            let len = count * width;
            let copied = if STORE {
                let data = self.vector.group(access.data, len as usize);
                self.bus.write(base, len).map(|memory| memory.copy_from_slice(data))
            } else {
                let data = self.vector.group_mut(access.data, len as usize);
                self.bus.read(base, len).map(|memory| data.copy_from_slice(memory))
            };
            if copied.is_ok() {
                self.touch(base, rows_touched(base, len), facts);
                return Ok(());
            }
        }
        self.access_elements::<STORE>(access, count, fields, facts)
    }

    /// Moves one element at a time, which also finds the very address of a fault.
    #[inline(never)]
    fn access_elements<const STORE: bool>(
        &mut self,
        access: &VectorAccess,
        count: u32,
        fields: u32,
        facts: &mut Facts,
    ) -> Result<(), Cause> {
        let base = self.x(access.base);
        let (sew, vlmax) = self.vector.geometry();
        let indexed = matches!(access.addressing, Addressing::Indexed { .. });
        let width = if indexed { sew as u32 } else { access.width.bytes() };
        // Elements from the start of one field's registers to the next's.
        let field_step = vlmax.max((VLEN_BYTES / width) as usize);
        // One bus transaction serves every element in its row.
        let mut rows = std::mem::take(&mut self.vector.rows);
        rows.clear();
        'elements: for index in self.vector.vstart..count {
            if access.masked && !self.vector.bit(VReg::V0, index as usize) {
                continue;
            }
            let offset = match access.addressing {
                Addressing::Strided(stride) => self.x(stride).wrapping_mul(index),
                Addressing::Indexed { offsets, .. } => {
                    self.vector.get(offsets, index as usize, access.width.bytes() as usize)
                }
                _ => index * fields * width,
            };
            for field in 0..fields {
                let address = base.wrapping_add(offset).wrapping_add(field * width);
                let element = field as usize * field_step + index as usize;
                if STORE {
                    self.bus.store(address, width, self.vector.get(access.data, element, width as usize))?;
                } else {
                    match self.bus.load(address, width) {
                        Ok(value) => self.vector.set(access.data, element, width as usize, value),
                        Err(_) if access.addressing == Addressing::FaultFirst && index > 0 => {
                            self.vector.vl = index;
                            break 'elements;
                        }
                        Err(cause) => return Err(cause),
                    }
                }
                for row in address / ROW_BYTES..=(address + width - 1) / ROW_BYTES {
                    // Without offsets the addresses go one way, so only the latest rows can come again.
                    let seen = if indexed { &rows[..] } else { &rows[rows.len().saturating_sub(3)..] };
                    if !seen.contains(&row) {
                        rows.push(row);
                        self.touch(address, 1, facts);
                    }
                }
            }
        }
        self.vector.rows = rows;
        self.vector.vstart = 0;
        self.update_context();
        Ok(())
    }
}
