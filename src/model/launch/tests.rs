use proptest::prelude::*;

use super::*;
use crate::model::{Limit, Quantities};

fn started_with(limit: Option<u64>) -> Resources {
    let memory = |mib: Option<u64>| Quantities { cpu: None, memory: mib.map(Bytes::mib) };
    Resources { requests: memory(Some(512)), limits: memory(limit) }
}

/// The variables `LIMIT_MB` and `REQUEST` come from the downward API.
fn launch(environment: &[&str], command: &[&str]) -> Launch {
    let mut variables = vec![
        ("LIMIT_MB".into(), EnvValue::MemoryLimit { divisor: Bytes::MIB }),
        ("REQUEST".into(), EnvValue::MemoryRequest { divisor: Bytes(1) }),
    ];
    for (name, value) in environment.iter().map(|variable| variable.split_once('=').unwrap()) {
        variables.push((name.into(), EnvValue::Text(value.into())));
    }
    Launch { command: command.iter().map(|word| (*word).into()).collect(), environment: variables }
}

/// Under a limit of 1Gi, the one setting has these words and this many MiB.
#[track_caller]
fn finds(environment: &[&str], command: &[&str], words: &str, mib: u64) {
    let found = launch(environment, command).memory_settings(started_with(Some(1024)));
    let is_right =
        |setting: &MemorySetting| setting.written.contains(words) && setting.bytes == Limit::At(Bytes::mib(mib));
    assert!(matches!(&found[..], [setting] if is_right(setting)), "{found:?}");
}

#[test]
fn a_jvms_heap_is_found_in_each_of_its_ways() {
    finds(&[], &["java", "-Xms1g", "-Xmx2G", "-jar", "a.jar"], "-Xmx2G", 2048);
    finds(&[], &["sbt", "-J-Xmx700m"], "-Xmx700m", 700);
    finds(&[], &["java", "-XX:MaxHeapSize=600m"], "MaxHeapSize", 600);
    finds(&["JAVA_TOOL_OPTIONS=-XX:+UseG1GC -XX:MaxRAMPercentage=75.0"], &[], "MaxRAMPercentage=75.0 of the 1Gi", 768);
    finds(&["JDK_JAVA_OPTIONS=-XX:MaxRAMFraction=2"], &[], "MaxRAMFraction", 512);
    finds(&[], &["java", "-XX:MaxRAM=4g", "-XX:MaxRAMPercentage=50"], "4Gi in -XX:MaxRAM", 2048);
    finds(&[], &["/opt/jdk/bin/java", "-jar", "a.jar"], "default MaxRAMPercentage", 256);
    finds(&["ES_JAVA_OPTS=-Xms900m"], &[], "-Xms900m", 900);
    finds(&[], &["java", "-XX:InitialRAMPercentage=50"], "InitialRAMPercentage", 512);
    finds(&["JAVA_MAX_MEM_RATIO=50"], &[], "JAVA_MAX_MEM_RATIO", 512);
    finds(&["MAX_HEAP_SIZE=800M", "JVM_OPTS=-Da=b"], &[], "MAX_HEAP_SIZE", 800);
}

#[test]
fn a_maximum_given_outright_beats_a_percentage() {
    finds(&["JAVA_TOOL_OPTIONS=-XX:MaxRAMPercentage=75"], &["java", "-Xmx100m"], "-Xmx100m", 100);
}

#[test]
fn a_jvm_that_sees_no_limit_takes_its_share_of_the_node() {
    for (flag, limit) in [("-XX:+UseG1GC", None), ("-XX:-UseContainerSupport", Some(1024))] {
        let found = launch(&[], &["java", flag, "-XX:MaxRAMPercentage=75"]).memory_settings(started_with(limit));
        assert!(matches!(&found[..], [heap] if heap.bytes == Limit::Unlimited && heap.written.contains("node")));
    }
}

#[test]
fn the_settings_of_databases_are_found_in_flags_scripts_and_variables() {
    finds(&[], &["postgres", "-c", "shared_buffers=256MB"], "shared_buffers=256MB", 256);
    finds(&[], &["--shared-buffers=1GB"], "shared-buffers", 1024);
    finds(&[], &["-cshared_buffers=16384"], "shared_buffers", 128);
    finds(&[], &["/usr/lib/postgresql/17/bin/postgres", "-B", "32768"], "-B 32768", 256);
    finds(&[], &["sh", "-c", "echo \"shared_buffers = '300MB'\" >>pg.conf && exec postgres"], "shared_buffers", 300);
    finds(&["POSTGRESQL_SHARED_BUFFERS=512MB"], &[], "POSTGRESQL_SHARED_BUFFERS", 512);
    finds(&[], &["redis-server", "--maxmemory-policy", "allkeys-lru", "--maxmemory", "200mb"], "maxmemory=200mb", 200);
    finds(&[], &["sh", "-c", r"printf 'port 1\nmaxmemory 1gb\nsave 1' | redis-server -"], "maxmemory", 1024);
    finds(&["REDIS_EXTRA_FLAGS=--maxmemory 104857600"], &[], "maxmemory", 100);
    finds(&[], &["--innodb-buffer-pool-size=2G"], "innodb", 2048);
    finds(&[], &["mongod", "--wiredTigerCacheSizeGB", "0.25"], "wiredTiger", 256);
    finds(&[], &["memcached", "-m640"], "-m 640", 640);
    finds(&["NODE_OPTIONS=--max_old_space_size=1536"], &[], "max_old_space_size", 1536);
}

#[test]
fn references_are_followed_through_variables_scripts_and_the_downward_api() {
    finds(&["SIZE=600", "HEAP=$(SIZE)m"], &["java", "-Xmx$(HEAP)"], "-Xmx600m", 600);
    finds(&["HEAP=600m"], &["sh", "-c", "exec java -Xmx${HEAP} -jar a.jar"], "-Xmx600m", 600);
    finds(&[], &["sh", "-c", "exec java -Xmx${HEAP:-300m} -jar a.jar"], "-Xmx300m", 300);
    finds(&[], &["sh", "-c", "export M=400mb; redis-server --maxmemory \"$M\""], "maxmemory=400mb", 400);
    finds(&["GOMEMLIMIT=$(LIMIT_MB)MiB"], &[], "GOMEMLIMIT=1024MiB", 1024);
    finds(&[], &["--maxmemory", "$(REQUEST)"], "maxmemory", 512);
    finds(&[], &["sh", "-c", "java -Xmx$$(( (LIMIT_MB - 24) * 3 / 4 ))m"], "-Xmx750m", 750);
    finds(&[], &["sh", "-c", "B=$((${LIMIT_MB}/4))\npostgres -c shared_buffers=${B}MB"], "256MB", 256);
}

#[test]
fn what_is_no_size_is_passed_over() {
    let commands: [&[&str]; 7] = [
        &["redis-server", "--maxmemory", "0", "--maxmemory-samples", "5"],
        &["java", "-Xmx$(FROM_A_CONFIG_MAP)"],
        &["python", "-m", "640", "-B", "9"],
        &["lint", "--language", "java"],
        &["sh", "-c", "redis-server --maxmemory $((1 / 0))"],
        &["--maxmemory", "99999999999999999999999gb"],
        &["--maxmemory"],
    ];
    for command in commands {
        assert_eq!(launch(&["GOMEMLIMIT=off"], command).memory_settings(started_with(Some(1024))), [], "{command:?}");
    }
}

#[test]
fn variables_that_repeat_each_other_stay_small() {
    let doubling: Vec<_> = (0..64).map(|index| format!("V{}=x$(V{index})$(V{index})", index + 1)).collect();
    let doubling: Vec<_> = doubling.iter().map(String::as_str).collect();
    let length: usize = launch(&doubling, &[]).expanded(Resources::default()).iter().map(String::len).sum();
    assert!(length < 1 << 20, "{length}");
}

#[test]
fn nested_references_that_fail_take_little_time() {
    let nested = format!("-Xmx{}UNKNOWN{}", "$((".repeat(38), "))".repeat(38));
    assert_eq!(launch(&[], &["java", &nested]).memory_settings(started_with(Some(1024))), []);
}

const PIECES: &str =
    r"\$|\(|\)|\{|\}|:-|=|[ ;*/.+-]|[0-9]{1,20}|é|\x1b|m|A|LIMIT_MB|-Xmx|maxmemory|-XX:MaxRAMPercentage";

proptest! {
    #[test]
    fn any_script_gives_plain_text(script in prop::collection::vec(PIECES, 0..40).prop_map(|pieces| pieces.concat())) {
        for setting in launch(&[&format!("A={script}")], &[&script]).memory_settings(started_with(Some(1024))) {
            prop_assert!(!setting.written.chars().any(char::is_control));
        }
    }
}
