//! Positions in lists, as types that cannot be mixed up.

/// Defines one. It indexes a vector or a slice, and prints as `$prefix` and its number.
#[macro_export]
macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub usize);

        impl $name {
            /// Those of the items of `list`.
            pub fn all<T>(list: &[T]) -> impl DoubleEndedIterator<Item = Self> + use<T> {
                (0..list.len()).map(Self)
            }

            /// Adds `item` to `list`.
            pub fn push<T>(list: &mut Vec<T>, item: T) -> Self {
                list.push(item);
                Self(list.len() - 1)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}{}", $prefix, self.0)
            }
        }

        $crate::id!(@index $name, Vec<T>);
        $crate::id!(@index $name, [T]);
    };
    (@index $name:ident, $list:ty) => {
        impl<T> std::ops::Index<$name> for $list {
            type Output = T;

            fn index(&self, id: $name) -> &T {
                &self[id.0]
            }
        }

        impl<T> std::ops::IndexMut<$name> for $list {
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.0]
            }
        }
    };
}
