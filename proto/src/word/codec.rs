//! Teaches prost to encode a [`Word`] as a string.
//!
//! prost has no hook for a field of a custom type, but its generated code can be pointed at another
//! module in place of the crate. This is that module. It re-exports prost, and replaces only the
//! functions for groups, which proto3 does not have. `build.rs` declares each word field a group.

pub(crate) use prost::*;

pub(crate) mod encoding {
    pub(crate) use prost::encoding::*;

    pub(crate) mod group {
        use prost::DecodeError;
        use prost::bytes::{Buf, BufMut};
        use prost::encoding::{
            DecodeContext, WireType, encode_key, encode_varint, encoded_len_varint, key_len, string,
        };

        use crate::word::{Word, WordEnum};

        pub(crate) fn encode<T: WordEnum>(tag: u32, word: &Word<T>, buffer: &mut impl BufMut) {
            let bytes = word.as_str().as_bytes();
            encode_key(tag, WireType::LengthDelimited, buffer);
            encode_varint(bytes.len() as u64, buffer);
            buffer.put_slice(bytes);
        }

        pub(crate) fn encoded_len<T: WordEnum>(tag: u32, word: &Word<T>) -> usize {
            let length = word.as_str().len();
            key_len(tag) + encoded_len_varint(length as u64) + length
        }

        pub(crate) fn merge<T: WordEnum>(
            _tag: u32,
            wire_type: WireType,
            word: &mut Word<T>,
            buffer: &mut impl Buf,
            context: DecodeContext,
        ) -> Result<(), DecodeError> {
            let mut text = String::new();
            string::merge(wire_type, &mut text, buffer, context)?;
            *word = Word::parse(text);
            Ok(())
        }
    }
}
