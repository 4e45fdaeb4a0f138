//! Each target accepts its seeds, and survives a few hundred damaged copies of each.

use std::fs;
use std::path::Path;

const COPIES: usize = 200;

fn drive(name: &str, target: fn(&[u8]) -> bool) {
    let mut seeds = 0;
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name)).unwrap() {
        let path = entry.unwrap().path();
        let seed = fs::read(&path).unwrap();
        assert!(target(&seed), "{} is refused", path.display());
        let mut rng = fastrand::Rng::with_seed(seed.len() as u64);
        for _ in 0..COPIES {
            let mut damaged = seed.clone();
            for _ in 0..rng.usize(1..4) {
                damaged[rng.usize(..seed.len())] = seed[rng.usize(..seed.len())];
            }
            target(&damaged);
            if seed.is_ascii() {
                target(&coralnpu_fuzz::text::damage(&seed, &mut rng));
            }
        }
        seeds += 1;
    }
    assert!(seeds > 0);
}

macro_rules! tests {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            drive(stringify!($name), coralnpu_fuzz::$name);
        }
    )*};
}

tests!(image isa ktir mind onnx pic tflite);
