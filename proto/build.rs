//! Generates the protocol's Rust code. protox stands in for protoc, so that none need be installed.
//!
//! Whatever the operator service returns can be written as JSON, and whatever it takes can be read
//! from JSON. A comment after a field in a `.proto` file can change the field's Rust type:
//!
//! - `// @enum Phase` makes a string a `Word<Phase>`. See `src/word`.
//! - `// @flatten` makes a message always present, and puts its JSON keys among its parent's.
//! - `// @omit_if_absent` leaves an optional field out of the JSON, where it would be null.

use std::collections::BTreeSet;
use std::path::PathBuf;

use prost::Message;
use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use protox::prost_reflect::prost_types::{FileDescriptorProto, FileDescriptorSet};
use protox::prost_reflect::{DescriptorPool, Kind, MessageDescriptor};
use tonic_prost_build::Config;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SERVICE_FILES: [&str; 4] = [
    "agb/v1/agent.proto",
    "agb/v1/enrolment.proto",
    "agb/v1/operator.proto",
    "agb/v1/standby.proto",
];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=agb");
    let mut descriptors = protox::compile(SERVICE_FILES, ["."])?;
    // Reflection describes the wire, so it gets the descriptors before any type is changed.
    let out_dir = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let mut config = Config::new();
    config.btree_map(["."]).prost_path("crate::word::codec");
    derive_json(&descriptors, &mut config)?;
    let mut enums = BTreeSet::new();
    for file in &mut descriptors.file {
        apply_annotations(file, &mut config, &mut enums)?;
    }
    for name in enums {
        let rust_type = format!("crate::word::Word<crate::word::{name}>");
        config.extern_path(format!(".word.{name}"), rust_type);
    }
    Ok(tonic_prost_build::configure().compile_fds_with_config(descriptors, config)?)
}

fn derive_json(descriptors: &FileDescriptorSet, config: &mut Config) -> Result<()> {
    let pool = DescriptorPool::from_file_descriptor_set(descriptors.clone())?;
    let service = pool.get_service_by_name("agb.v1.OperatorService").ok_or("no such service")?;
    let mut requests = BTreeSet::new();
    let mut responses = BTreeSet::new();
    for method in service.methods() {
        collect_messages(&method.input(), &mut requests);
        collect_messages(&method.output(), &mut responses);
    }
    for name in requests.union(&responses) {
        let mut attributes = Vec::new();
        if responses.contains(name) {
            attributes.push("#[derive(serde::Serialize)]");
        }
        if requests.contains(name) {
            attributes.push("#[derive(serde::Deserialize)] #[serde(default)]");
        }
        attributes.push(r#"#[serde(rename_all = "camelCase")]"#);
        attributes.push("#[cfg_attr(test, derive(ts_rs::TS))]");
        if [".agb.v1.FileList", ".agb.v1.TicketList"].contains(&name.as_str()) {
            attributes.push("#[serde(transparent)]");
        }
        config.type_attribute(name, attributes.join(" "));
    }
    Ok(())
}

/// Adds the full name of `message` to `names`, and those of all the messages inside it.
fn collect_messages(message: &MessageDescriptor, names: &mut BTreeSet<String>) {
    if message.is_map_entry() || names.insert(format!(".{}", message.full_name())) {
        for field in message.fields() {
            if let Kind::Message(inner) = field.kind() {
                collect_messages(&inner, names);
            }
        }
    }
}

/// Acts on the annotations of one file, and adds the enums' names to `enums`.
fn apply_annotations(
    file: &mut FileDescriptorProto,
    config: &mut Config,
    enums: &mut BTreeSet<String>,
) -> Result<()> {
    // These are the numbers of `message_type` and `field` in descriptor.proto.
    const MESSAGE: i32 = 4;
    const FIELD: i32 = 2;

    for location in file.source_code_info.iter_mut().flat_map(|info| &mut info.location) {
        let [MESSAGE, message_index, FIELD, field_index] = location.path[..] else { continue };
        let comment = location.trailing_comments.take_if(|text| text.trim().starts_with('@'));
        let Some(annotation) = comment else { continue };
        let message = &mut file.message_type[message_index as usize];
        let message_name = message.name().to_owned();
        let field = &mut message.field[field_index as usize];
        let path = format!(".agb.v1.{message_name}.{}", field.name());
        match annotation.split_whitespace().collect::<Vec<_>>()[..] {
            ["@enum", name] if field.r#type() == Type::String => {
                field.set_type(Type::Group);
                field.type_name = Some(format!(".word.{name}"));
                enums.insert(name.to_owned());
            }
            ["@flatten"] => _ = config.field_attribute(path, "#[serde(flatten)]"),
            ["@omit_if_absent"] if field.proto3_optional() => {
                config
                    .field_attribute(&path, r#"#[serde(skip_serializing_if = "Option::is_none")]"#);
                config.field_attribute(&path, "#[cfg_attr(test, ts(optional))]");
            }
            _ => return Err(format!("{path} cannot have the annotation{annotation}").into()),
        }
        // Without this, prost would wrap the field in an `Option`.
        if !field.proto3_optional() {
            field.set_label(Label::Required);
        }
    }
    Ok(())
}
