<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="1" skipped="2" tests="6" time="0.051" timestamp="2026-12-26T09:09:44.893774+00:00"><testcase classname="tests.test_tax" name="test_adds" time="0.000" /><testcase classname="tests.test_tax" name="test_each[a - b]" time="0.000" /><testcase classname="tests.test_tax" name="test_rounds" time="0.001"><failure message="assert 15 == 16">&gt;   def test_rounds(): assert 15 == 16
                       ^^^^^^^^^^^^^^^
E   assert 15 == 16

tests/test_tax.py:5: AssertionError</failure></testcase><testcase classname="tests.test_tax" name="test_refunds" time="0.000"><skipped type="pytest.skip" message="slow">/shop/tests/test_tax.py:6: slow</skipped></testcase><testcase classname="tests.test_tax" name="test_known" time="0.000"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="tests.test_tax" name="test_stores" time="0.000"><error message="failed on setup with &quot;OSError: no&quot;">@pytest.fixture
&gt;   def broken(): raise OSError("no")
                  ^^^^^^^^^^^^^^^^^^^
E   OSError: no

tests/test_tax.py:11: OSError</error></testcase></testsuite></testsuites>