//! The keys of a header's line. These mirror the stream's own types, so that a field added there
//! cannot be forgotten here.

use perfpipe_formats::{Event, Field, Header, Label, Setup};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::records::List;
use super::values::{
    address, call_graph, digits, event_kind, exact, field_kind, field_place, is_default, labels,
};

#[derive(Serialize, Deserialize)]
pub(super) struct HeaderLine(#[serde(with = "HeaderKeys")] pub(super) Header);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Header", default = "Header::default")]
struct HeaderKeys {
    host: String,
    #[serde(with = "labels")]
    labels: Vec<Label>,
    kernel: String,
    arch: String,
    command_line: Vec<String>,
    clock: String,
    #[serde(with = "digits")]
    start_ns: u64,
    #[serde(with = "digits")]
    wall_start_ns: u64,
    producer: String,
    #[serde(with = "exact")]
    cpus: u32,
    cpu_model: String,
    boot_id: String,
    #[serde(with = "address")]
    pointer_auth_mask: u64,
    #[serde(with = "setup", skip_serializing_if = "Option::is_none")]
    setup: Option<Setup>,
    #[serde(with = "optional_digits", skip_serializing_if = "Option::is_none")]
    origin_ns: Option<u64>,
    #[serde(with = "exact", skip_serializing_if = "is_default")]
    part_ns: u64,
    #[serde(with = "events")]
    events: Vec<Event>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Setup", default = "Setup::default")]
struct SetupKeys {
    privileged: bool,
    to_file: bool,
    self_contained: bool,
    debug_dirs: bool,
    debuginfod: bool,
    vmlinux: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unwatched_children: bool,
}

mod optional_digits {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Digits(#[serde(with = "digits")] u64);

    pub(super) fn serialize<S: serde::Serializer>(
        number: &Option<u64>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        number.map(Digits).serialize(to)
    }

    pub(super) fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Option<u64>, D::Error> {
        Ok(Option::deserialize(from)?.map(|Digits(number)| number))
    }
}

mod setup {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Keys(#[serde(with = "SetupKeys")] Setup);

    pub(super) fn serialize<S: Serializer>(
        setup: &Option<Setup>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        setup.map(Keys).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Setup>, D::Error> {
        Ok(Option::deserialize(from)?.map(|Keys(setup)| setup))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Event", default = "Event::default")]
struct EventKeys {
    name: String,
    #[serde(with = "event_kind")]
    kind: i32,
    unit: String,
    #[serde(with = "exact")]
    frequency: u64,
    #[serde(with = "exact")]
    period: u64,
    #[serde(with = "call_graph")]
    call_graph: i32,
    #[serde(with = "exact")]
    stack_bytes: u32,
    #[serde(with = "exact")]
    chain_limit: u32,
    excludes_kernel: bool,
    excludes_user: bool,
    #[serde(with = "exact")]
    precision: u32,
    #[serde(with = "exact")]
    group: u32,
    probe: String,
    internal: bool,
    estimates_data_address: bool,
    #[serde(with = "exact")]
    breakpoint_access: u32,
    #[serde(with = "exact")]
    breakpoint_bytes: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reports_gaps: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    lacks_wakeups: bool,
    #[serde(with = "fields")]
    fields: Vec<Field>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Field", default = "Field::default")]
struct FieldKeys {
    name: String,
    #[serde(with = "exact")]
    offset: u32,
    #[serde(with = "exact")]
    size: u32,
    #[serde(with = "field_kind")]
    kind: i32,
    #[serde(with = "field_place")]
    place: i32,
    #[serde(with = "exact")]
    element_size: u32,
    declared_type: String,
}

/// Defines how a list of a mirrored type is spelt.
macro_rules! list_of {
    ($module:ident, $item:ty, $keys:literal) => {
        mod $module {
            use super::*;

            #[derive(Serialize, Deserialize)]
            struct Item(#[serde(with = $keys)] $item);

            pub(super) fn serialize<S: Serializer>(
                all: &[$item],
                to: S,
            ) -> Result<S::Ok, S::Error> {
                to.collect_seq(all.iter().cloned().map(Item))
            }

            pub(super) fn deserialize<'de, D: Deserializer<'de>>(
                from: D,
            ) -> Result<Vec<$item>, D::Error> {
                Ok(List::deserialize(from)?.0.into_iter().map(|Item(item)| item).collect())
            }
        }
    };
}

list_of!(events, Event, "EventKeys");
list_of!(fields, Field, "FieldKeys");
