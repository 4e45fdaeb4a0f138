//! Just enough of each file format to check it, and to repair what IREE's tools would refuse.

pub mod excerpt;
pub mod npy;
pub mod npz;
pub mod reflection;
pub mod text;
pub mod vmfb;

/// The `N` bytes at `offset`, if they are there.
fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<usize> {
    bytes_at(bytes, offset).map(|bytes| u16::from_le_bytes(bytes).into())
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<usize> {
    bytes_at(bytes, offset).map(|bytes| u32::from_le_bytes(bytes) as usize)
}
