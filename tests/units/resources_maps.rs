use resize_agent::internals::model::resources_map::{parse, parse_list};
use resize_agent::internals::model::{Bytes, MilliCpu, Quantities};

#[test]
fn every_way_to_write_a_map_gives_the_same_sizes() {
    let clean = parse(r#"{"app": {"requests": {"cpu": "500m"}, "limits": {"memory": "200M"}}}"#).unwrap();
    assert_eq!(clean.of("app").requests.cpu, Some(MilliCpu(500)));
    assert_eq!(clean.of("app").limits.memory, Some(Bytes(200_000_000)));
    for written in [
        r#"{"app":{"requests":{"cpu":0.5},"limits":{"memory":2e8}}}"#,
        "{\r\n\t\"app\": {\r\n\t\t\"requests\": {\"cpu\": 0.5},\r\n\t\t\"limits\": {\"memory\": 200000000},\r\n\t}\r\n}\r\n",
        "app:\r\n  requests:\r\n    cpu: .5\r\n  limits:\r\n    memory: 200M # for the import\r\n",
        "\u{feff}---\napp: {limits: {memory: '200M'}, requests: {cpu: 500m}}",
        "  app:\n    requests: {cpu: 0.500}\n    limits: {memory: \" 200M \"}\n\n",
    ] {
        assert_eq!(parse(written).as_ref(), Ok(&clean), "{written}");
    }
}

#[test]
fn a_container_may_be_named_like_a_number_or_a_boolean() {
    for name in ["no", "123", "1e3", "true"] {
        assert!(parse(&format!("{name}: {{limits: {{cpu: 1}}}}")).unwrap().contains_key(name));
    }
}

#[test]
fn each_mistake_is_named() {
    let deep = format!("app: {}", "[".repeat(5000));
    let long = format!("app: {{limits: {{cpu: 1}}}} #{}", "x".repeat(20_000));
    for (written, words) in [
        ("app: {limit: {cpu: 1}}", "requests, limits"),
        ("app: {limits: {mem: 1Gi}}", "use cpu or memory"),
        ("app: {limits: {nvidia.com/gpu: 1}}", "nvidia.com/gpu cannot change"),
        ("app: {limits: {hugepages-2Mi: 1Gi}}", "hugepages-2Mi cannot change"),
        ("app: {limits: {memory: null}}", "cannot be removed"),
        ("app: {limits: null}", "cannot be removed"),
        ("app: {limits: {cpu: 0}}", "would remove it"),
        ("app: {limits: {cpu: 1, cpu: 2}}", "duplicate"),
        ("limits: {cpu: 1}", "the form is"),
        ("cpu=2", "the form is"),
        ("", "names no cpu or memory"),
        ("app: {}", "names no cpu or memory"),
        (&deep, "the form is"),
        (&long, "16 KiB"),
    ] {
        let error = parse(written).unwrap_err();
        assert!(error.contains(words) && error.len() < 500, "{written:.60}: {error}");
    }
}

#[test]
fn an_error_never_carries_an_escape_code() {
    let error = parse(r#"{"a\u001b[2J": {"limits": {"\u001b]0;x\n": "\u009b1"}}}"#).unwrap_err();
    assert!(!error.chars().any(char::is_control), "{error:?}");
}

#[test]
fn a_list_is_read_as_kubectl_reads_it() {
    let wanted = Quantities { cpu: Some(MilliCpu(2000)), memory: Some(Bytes::mib(4096)) };
    for written in ["cpu=2,memory=4Gi", " memory = 4Gi , cpu = 2000m ,"] {
        assert_eq!(parse_list(written), Ok(wanted));
    }
    for (written, words) in [("", "form"), ("4Gi", "form"), ("cpu=1,cpu=2", "twice"), ("ram=1Gi", "cpu or memory")] {
        assert!(parse_list(written).unwrap_err().contains(words), "{written}");
    }
}
