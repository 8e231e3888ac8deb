<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="5" failures="2" errors="0" time="0.006674015">
    <testsuite name="v/cart.test.mjs" timestamp="2026-12-26T09:10:00.785Z" tests="1" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="v/cart.test.mjs" name="v/cart.test.mjs" time="0">
            <failure message="Cannot find package &apos;absent&apos; imported from /shop/v/cart.test.mjs" type="Error">
Error: Cannot find package &apos;absent&apos; imported from /shop/v/cart.test.mjs
 ❯ v/cart.test.mjs:1:1

⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯
Serialized Error: { code: &apos;ERR_MODULE_NOT_FOUND&apos; }
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="v/tax.test.mjs" timestamp="2026-12-26T09:10:00.789Z" tests="4" failures="1" errors="0" skipped="2" time="0.006674015">
        <testcase classname="v/tax.test.mjs" name="tax &gt; adds" time="0.001662187">
        </testcase>
        <testcase classname="v/tax.test.mjs" name="tax &gt; rounds" time="0.003312591">
            <failure message="15 is not 16" type="Error">
Error: 15 is not 16
 ❯ v/tax.test.mjs:1:138
            </failure>
        </testcase>
        <testcase classname="v/tax.test.mjs" name="tax &gt; refunds" time="0">
            <skipped/>
        </testcase>
        <testcase classname="v/tax.test.mjs" name="tax &gt; later" time="0">
            <skipped/>
        </testcase>
    </testsuite>
</testsuites>
