//! A JVM's counters, and the caps that runtimes take from how they were started.

use resize_agent::internals::model::runtime::{
    CapBasis, CapSetting, Collector, Counters, HeapCap, Invocation, JvmOptions, counters,
};
use resize_agent::internals::model::{Bytes, Limit};

use crate::fuzz::parsers::counters_file::build;

/// The samples have the last counters of real JVMs with `-Xmx64m`.
fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fuzz/samples/counters/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn each_collectors_counters_give_its_cap_and_show_that_it_ran_out() {
    for (name, collector, release) in [
        ("g1-17", Collector::G1, 17),
        ("serial-25", Collector::Serial, 25),
        ("parallel-17", Collector::Parallel, 17),
        ("zgc-25", Collector::Z, 25),
        ("shenandoah-25", Collector::Shenandoah, 25),
    ] {
        let read = Counters::parse(&build(&sample(&format!("{name}-out-of-heap")))).unwrap();
        assert_eq!((read.collector, read.release, read.cap), (collector, release, Bytes::mib(64)));
        assert!(read.can_attach && read.old_percent >= 90, "{name}: {read:?}");
        // Shenandoah's last cause may be that of a concurrent cycle, as it is here.
        assert_eq!(read.strained_at.is_some(), collector != Collector::Shenandoah, "{name}");
    }
    // A full collection for another cause, and then an ordinary young one, in a heap that was at its cap from the start.
    let later = "sun.gc.generation.1.capacity=44761088\nsun.gc.collector.0.lastExitTime=900000000";
    assert_eq!(Counters::parse(&build(&(sample("serial-17-well") + later))).unwrap().strained_at, None);
    let well = Counters::parse(&build(&sample("serial-17-well"))).unwrap();
    assert!(well.old_collections > 0 && well.old_percent < 90 && well.strained_at.is_none(), "{well:?}");
}

#[test]
fn counters_that_are_cut_short_too_large_or_of_a_starting_jvm_are_ignored() {
    let text = sample("g1-17-out-of-heap");
    let mut file = build(&text);
    assert_eq!(counters::options(&file).unwrap(), "-Xmx64m -Xms8m -XX:+UseG1GC");
    assert!((0..file.len()).all(|length| Counters::parse(&file[..length]).is_none()));
    for damage in ["!0 0", "!24 4294967295", "!28 4294967295", "!32 0", "!36 9999", "sun.rt.vmInitDoneTime=0"] {
        assert_eq!(Counters::parse(&build(&format!("{text}{damage}"))), None, "{damage}");
    }
    file.resize(counters::MAX_FILE + 1, 0);
    assert_eq!(Counters::parse(&file), None);
    assert_eq!(counters::options(&build(&format!("java.rt.vmArgs={}", "x".repeat(1023)))), None);
}

fn invocation(variables: &[&str], command: &str) -> Invocation {
    let mut invocation = Invocation::default();
    invocation.arguments = command.split(' ').map(str::to_owned).collect();
    for entry in variables {
        invocation.add_variable(entry);
    }
    invocation
}

fn under_a_gibibyte(setting: &CapSetting) -> HeapCap {
    setting.resolve(Some(Bytes::mib(1024)), Bytes::mib(16_384), None)
}

#[track_caller]
fn is(setting: &CapSetting, flag: &str, mib: u64, follows_limit: bool) {
    let cap = under_a_gibibyte(setting);
    let found = (cap.flag.contains(flag), cap.bytes, matches!(cap.basis, CapBasis::Limit(_)));
    assert_eq!(found, (true, Bytes::mib(mib), follows_limit), "{cap:?}");
}

fn jvm(variables: &[&str], command: &str) -> CapSetting {
    let read = &mut |path: &str| match path {
        "options" => Some("# -Xmx1m\n\"-Xmx310m\" # -Xmx2m\n".to_owned()),
        "more" => Some("-XX:VMOptionsFile=options".to_owned()),
        _ => None,
    };
    JvmOptions::gather(&invocation(variables, command), read).cap()
}

#[test]
fn a_jvms_last_option_counts_and_its_programs_arguments_do_not() {
    is(&jvm(&["JAVA_TOOL_OPTIONS=-Xmx900m"], "java -Xmx800m -XX:MaxHeapSize=200m Main"), "HeapSize=200m", 200, false);
    is(&jvm(&["_JAVA_OPTIONS=-Xmx100m"], "java -Xmx800m Main"), "-Xmx100m", 100, false);
    is(&jvm(&["JDK_JAVA_OPTIONS=-Xmx100m"], "java -cp /app -jar a.jar -Xmx800m"), "-Xmx100m", 100, false);
    is(&jvm(&["JAVA_OPTS=-Xmx800m"], "java Main"), "default MaxRAMPercentage=25", 256, true);
    is(&jvm(&[], "java @options @absent Main"), "-Xmx310m", 310, false);
    is(&jvm(&[], "java @more Main"), "-Xmx310m", 310, false);
    is(&jvm(&[], "java --add-opens a/b=c -XX:MaxRAMPercentage=62.5 Main"), "Percentage=62.5", 640, true);
    is(&jvm(&[], "java -XX:MaxRAM=4g -XX:MaxRAMFraction=2 Main"), "with -XX:MaxRAM=4g", 2048, false);
    is(&jvm(&[], "java -Xms600m Main"), "-Xms600m", 600, false);
    is(&jvm(&[], "java -Xms100m Main"), "default", 256, true);
    let blind = under_a_gibibyte(&jvm(&[], "java -XX:-UseContainerSupport Main"));
    assert_eq!((blind.bytes, blind.as_setting().bytes), (Bytes::mib(4096), Limit::Unlimited));
}

#[test]
fn the_cap_that_a_jvm_reports_shows_which_limit_it_started_under() {
    let half = jvm(&[], "java -XX:MaxRAMPercentage=50 Main");
    for (measured, limit) in [(130, 256), (256, 512)] {
        let cap = half.resolve(Some(Bytes::mib(256)), Bytes::ZERO, Some(Bytes::mib(measured)));
        assert_eq!((cap.bytes, cap.basis), (Bytes::mib(measured), CapBasis::Limit(Bytes::mib(limit))));
    }
}

#[test]
fn go_node_js_and_dot_net_have_their_settings_and_defaults() {
    is(&invocation(&["GOMEMLIMIT=900MiB"], "app").go_cap().unwrap(), "GOMEMLIMIT=900MiB", 900, false);
    assert_eq!(invocation(&["GOMEMLIMIT=off"], "app").go_cap(), None);

    let node = |variables, command| invocation(variables, command).node_js_cap();
    is(&node(&["NODE_OPTIONS=--max-old-space-size=900"], "node --max_old_space_size=300 a.js"), "=300", 300, false);
    is(&node(&[], "node --max-old-space-size-percentage=25 a.js"), "percentage=25", 256, true);
    is(&node(&[], "node a.js"), "default", 512, true);
    assert_eq!(node(&[], "node a.js").resolve(Some(Bytes::mib(65_536)), Bytes::ZERO, None).bytes, Bytes::mib(4096));

    let config = r#"{"runtimeOptions": {"configProperties": {"System.GC.HeapHardLimitPercent": 25}}}"#;
    let read = &mut |path: &str| (path == "a.runtimeconfig.json").then(|| config.to_owned());
    let mut dot_net = |variables, command| invocation(variables, command).dot_net_cap(read);
    is(&dot_net(&["DOTNET_GCHeapHardLimit=C800000"], "dotnet a.dll"), "=0xc800000", 200, false);
    is(&dot_net(&["COMPlus_GCHeapHardLimitPercent=0x32"], "dotnet a.dll"), "COMPlus", 512, true);
    is(&dot_net(&[], "dotnet a.dll"), "System.GC.HeapHardLimitPercent=25", 256, true);
    is(&dot_net(&[], "dotnet b.dll"), "default", 768, true);
}

#[test]
fn a_databases_setting_comes_out_under_its_own_name_and_no_other_variable_does() {
    let variables = ["PASSWORD=maxmemory 9g", "POSTGRESQL_SHARED_BUFFERS=128MB"];
    let found = invocation(&variables, "server --hunter2-maxmemory 100mb").memory_settings();
    let written: Vec<_> = found.iter().map(|setting| &*setting.written).collect();
    assert_eq!(written, ["maxmemory=100mb", "shared_buffers=128MB"]);
}
