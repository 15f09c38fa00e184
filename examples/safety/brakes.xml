<?xml version="1.0"?>
<!-- The tree of brakes.toml in Open-PSA form. Solve it with a mission of 2 hours. -->
<opsa-mef>
  <define-fault-tree name="brakes">
    <define-gate name="no_braking">
      <label>The vehicle does not brake</label>
      <or>
        <gate name="both_circuits"/>
        <gate name="no_wheel_speed"/>
        <basic-event name="pedal"/>
      </or>
    </define-gate>
    <define-gate name="both_circuits">
      <and><gate name="front_lost"/><gate name="rear_lost"/></and>
    </define-gate>
    <define-gate name="front_lost">
      <or><basic-event name="front_leak"/><basic-event name="pump"/></or>
    </define-gate>
    <define-gate name="rear_lost">
      <or><basic-event name="rear_leak"/><basic-event name="pump"/><house-event name="rear_isolated"/></or>
    </define-gate>
    <define-gate name="no_wheel_speed">
      <atleast min="2">
        <basic-event name="sensor_a"/><basic-event name="sensor_b"/><basic-event name="sensor_c"/>
      </atleast>
    </define-gate>
  </define-fault-tree>
  <model-data>
    <define-parameter name="leak_rate" unit="hours-1"><float value="5e-6"/></define-parameter>
    <define-house-event name="rear_isolated"><constant value="false"/></define-house-event>
    <define-basic-event name="pedal"><float value="1e-9"/></define-basic-event>
    <define-basic-event name="pump">
      <exponential><float value="2e-8"/><system-mission-time/></exponential>
    </define-basic-event>
    <define-basic-event name="front_leak">
      <exponential><parameter name="leak_rate"/><system-mission-time/></exponential>
    </define-basic-event>
    <define-basic-event name="rear_leak">
      <exponential><parameter name="leak_rate"/><system-mission-time/></exponential>
    </define-basic-event>
    <define-basic-event name="sensor_a"><float value="1e-4"/></define-basic-event>
    <define-basic-event name="sensor_b"><float value="1e-4"/></define-basic-event>
    <define-basic-event name="sensor_c"><float value="1e-4"/></define-basic-event>
  </model-data>
</opsa-mef>
