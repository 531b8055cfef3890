<!-- For /etc/clickhouse-server/config.d/. It keeps ids out of ClickHouse's own logs, which `spanbook forget` cannot reach. -->
<clickhouse>
    <!-- The default, trace, writes the values in each query's conditions. -->
    <logger>
        <level>warning</level>
        <size>50M</size>
        <count>2</count>
    </logger>

    <!-- An error may quote a part of its query, or of a row. -->
    <query_masking_rules>
        <rule>
            <name>ids</name>
            <regexp>'(?:[^'\\]|\\.)*'|[0-9a-f]{16,}</regexp>
            <replace>?</replace>
        </rule>
    </query_masking_rules>

    <!-- These tables can hold the text of a query or an error, and most of them never expire. -->
    <query_log remove="1"/>
    <query_thread_log remove="1"/>
    <query_views_log remove="1"/>
    <text_log remove="1"/>
    <error_log remove="1"/>
    <part_log remove="1"/>
    <crash_log remove="1"/>
    <processors_profile_log remove="1"/>
    <opentelemetry_span_log remove="1"/>
    <asynchronous_insert_log remove="1"/>

    <!-- These hold no ids, but would grow without end. -->
    <trace_log remove="1"/>
    <metric_log remove="1"/>
    <query_metric_log remove="1"/>
    <asynchronous_metric_log remove="1"/>

    <send_crash_reports>
        <enabled>false</enabled>
    </send_crash_reports>
</clickhouse>
