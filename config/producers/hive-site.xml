<?xml version="1.0" encoding="UTF-8"?>
<!-- Merge into hive-site.xml. If it has hooks already, add this one after a comma. -->
<configuration>
  <property>
    <name>hive.exec.post.hooks</name>
    <value>org.apache.hadoop.hive.ql.hooks.LineageLogger</value>
  </property>
</configuration>
