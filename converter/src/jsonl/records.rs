//! The keys of every line but a header's. Times count from the start of the recording.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use perfpipe_formats::Label;
use perfpipe_formats::limits::STACK_DEPTH;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::values::{Exact, is_default, optional, or_default, reason, waker_kind};
use super::values::{access, address, exact, gap, labels, mode, module_kind, stack_end, state};

/// Text that is borrowed from the line or the stream where it can be. Null counts as empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct Text<'a>(pub(super) Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);
        or_default(deserializer).map(|Borrowed(text)| Self(text))
    }
}

impl<'a, T: Into<Cow<'a, str>>> From<T> for Text<'a> {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A sample or a gap. Every line is first read as one, for the keys that records share.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "an object")]
pub(super) struct SampleLine<'a> {
    pub(super) r#type: Text<'a>,
    pub(super) time_ns: Option<Exact>,
    pub(super) host: Option<Text<'a>>,
    #[serde(with = "labels", skip_serializing_if = "Vec::is_empty")]
    pub(super) labels: Vec<Label>,
    pub(super) event: Text<'a>,
    /// Given only where several events share a name.
    #[serde(deserialize_with = "optional", skip_serializing_if = "is_default")]
    pub(super) event_index: Option<u32>,
    pub(super) period: Option<Exact>,
    pub(super) unit: Text<'a>,
    /// Given only for a gap whose `unit` is not its event's.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) event_unit: Text<'a>,
    #[serde(deserialize_with = "optional")]
    pub(super) pid: Option<u32>,
    #[serde(deserialize_with = "optional")]
    pub(super) tid: Option<u32>,
    pub(super) comm: Text<'a>,
    pub(super) process: Text<'a>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) args: Text<'a>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) cgroup: Text<'a>,
    #[serde(deserialize_with = "optional")]
    pub(super) cpu: Option<u32>,
    #[serde(with = "mode")]
    pub(super) mode: i32,
    #[serde(with = "state")]
    pub(super) state: i32,
    #[serde(with = "gap", skip_serializing_if = "is_default")]
    pub(super) gap: i32,
    #[serde(with = "reason", skip_serializing_if = "is_default")]
    pub(super) reason: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) object: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) waker: Option<WakerKeys<'a>>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub(super) is_32_bit: bool,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub(super) borrowed_stack: bool,
    /// The innermost frame's, for convenience.
    #[serde(skip_deserializing)]
    pub(super) function: Text<'a>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Map::is_empty")]
    pub(super) fields: Map<String, Value>,
    /// In hexadecimal, where `fields` would not give all of them back.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) field_bytes: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Data<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) branches: Option<List<Branch<'a>>>,
    #[serde(with = "stack_end")]
    pub(super) stack_end: i32,
    /// Outermost first. The exporter adds it from text that it keeps for each frame.
    #[serde(skip_serializing)]
    pub(super) stack: Option<List<FrameOrName<'a>>>,
}

/// What ended a wait. Only a thread of the target has ids and a stack.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct WakerKeys<'a> {
    #[serde(with = "waker_kind")]
    pub(super) kind: i32,
    pub(super) name: Text<'a>,
    #[serde(deserialize_with = "optional", skip_serializing_if = "is_default")]
    pub(super) pid: Option<u32>,
    #[serde(deserialize_with = "optional", skip_serializing_if = "is_default")]
    pub(super) tid: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) process: Text<'a>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) args: Text<'a>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub(super) delay_ns: u32,
    #[serde(with = "stack_end")]
    pub(super) stack_end: i32,
    pub(super) stack: Option<List<FrameOrName<'a>>>,
}

/// One function of a stack. An inlined one has the address and module of the one before it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct FrameKeys<'a> {
    #[serde(skip_serializing_if = "is_default")]
    pub(super) function: Text<'a>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) file: Text<'a>,
    #[serde(with = "exact", skip_serializing_if = "is_default")]
    pub(super) line: u32,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub(super) inlined: bool,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub(super) unnamed: bool,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub(super) interpreter: bool,
    #[serde(with = "address", skip_serializing_if = "is_default")]
    pub(super) address: u64,
    #[serde(with = "exact", skip_serializing_if = "is_default")]
    pub(super) function_offset: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) module: Text<'a>,
    #[serde(with = "module_kind", skip_serializing_if = "is_default")]
    pub(super) kind: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) path: Text<'a>,
    /// In hexadecimal, for a path that is not UTF-8.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) path_bytes: Text<'a>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) build_id: Text<'a>,
}

/// A frame, for which its function's name alone may be given.
#[derive(Default, Serialize)]
pub(super) struct FrameOrName<'a>(pub(super) FrameKeys<'a>);

impl<'de: 'a, 'a> Deserialize<'de> for FrameOrName<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for FrameOrName<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a frame or a function's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self, E> {
        Ok(Self(FrameKeys { function: name.to_owned().into(), ..self.0 }))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        FrameKeys::deserialize(MapAccessDeserializer::new(map)).map(Self)
    }
}

/// A list of bounded length, since an entry takes far more room in memory than in a line.
#[derive(Serialize)]
pub(super) struct List<T>(pub(super) Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list of at most {STACK_DEPTH} entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<List<T>, A::Error> {
        let mut list = Vec::new();
        while let Some(entry) = entries.next_element()? {
            if list.len() == STACK_DEPTH {
                return Err(de::Error::invalid_length(STACK_DEPTH + 1, &self));
            }
            list.push(entry);
        }
        Ok(List(list))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Data<'a> {
    #[serde(with = "address")]
    pub(super) address: u64,
    #[serde(with = "address")]
    pub(super) source: u64,
    #[serde(with = "exact")]
    pub(super) latency: u64,
    pub(super) estimated: bool,
    #[serde(with = "access")]
    pub(super) access: i32,
    #[serde(with = "exact")]
    pub(super) size: u32,
    pub(super) variable: Text<'a>,
    #[serde(with = "exact")]
    pub(super) variable_offset: u64,
    /// With the keys that a frame has for its module.
    pub(super) variable_module: Option<FrameKeys<'a>>,
    pub(super) instruction: Option<List<FrameOrName<'a>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Branch<'a> {
    pub(super) from: List<FrameOrName<'a>>,
    pub(super) to: List<FrameOrName<'a>>,
    #[serde(with = "address", default)]
    pub(super) flags: u64,
}

/// The keys that records other than samples add to those of [`SampleLine`].
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Note {
    Switch {
        out: bool,
        #[serde(default)]
        preempted: bool,
    },
    Lost {
        #[serde(with = "exact")]
        count: u64,
        #[serde(default)]
        in_queue: bool,
        #[serde(default)]
        side_band: bool,
    },
    Throttle {},
    Total {
        #[serde(with = "exact")]
        count: u64,
        #[serde(with = "exact", default)]
        enabled_ns: u64,
        #[serde(with = "exact", default)]
        running_ns: u64,
        #[serde(with = "exact", default)]
        unseen_kernel_ns: u64,
        #[serde(with = "exact", default)]
        skipped: u64,
    },
    Notice {
        text: String,
    },
    End {
        cut: Option<String>,
        #[serde(deserialize_with = "optional", default)]
        command_status: Option<u32>,
    },
}
