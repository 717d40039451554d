<?xml version='1.0' encoding='utf-8'?>
<testsuites><testsuite name="fast" timestamp="2027-01-08T14:09:26+00:00" failures="4" errors="0" skipped="0" tests="6" time="0.524"><testcase classname="suite.test_it" name="test_isnan[2]" time="0.199"><properties><property name="oddout.nodeid" value="suite/test_it.py::test_isnan[2]" /><property name="oddout.param.size" value="2" /><property name="oddout.operation" value="{&quot;primitives&quot;: [&quot;ne&quot;], &quot;operands&quot;: [&quot;float32[2]&quot;], &quot;severity&quot;: &quot;wrong&quot;, &quot;summary&quot;: &quot;misses NaN (this is isnan)&quot;, &quot;confirmed&quot;: true, &quot;source&quot;: &quot;suite/test_it.py:14&quot;, &quot;function&quot;: &quot;test_isnan&quot;, &quot;code&quot;: &quot;assert jnp.isnan(np.full(size, np.nan, np.float32)).all()&quot;, &quot;workaround&quot;: &quot;XLA_FLAGS=--xla_cpu_enable_fast_math=false&quot;, &quot;evidence&quot;: &quot;evidence/operation-701aa159&quot;, &quot;errors&quot;: [[&quot;ne&quot;, 1.0]], &quot;position&quot;: 0}" /><property name="oddout.retry" value="reproduced" /></properties><failure oddout-phase="call" oddout-statement="assert jnp.isnan(np.full(size, np.nan, np.float32)).all()" message="AssertionError: assert Array(False, dtype=bool)&#10; +  where Array(False, dtype=bool) = _all()&#10; +    where _all = Array([False, False], dtype=bool).all&#10; +      where Array([False, False], dtype=bool) = &lt;PjitFunction of &lt;function isnan at 0x7f893f87d4e0&gt;&gt;(array([nan, nan], dtype=float32))&#10; +        where &lt;PjitFunction of &lt;function isnan at 0x7f893f87d4e0&gt;&gt; = jnp.isnan&#10; +        and   array([nan, nan], dtype=float32) = &lt;function full at 0x7f8941b1d6c0&gt;(2, nan, &lt;class 'numpy.float32'&gt;)&#10; +          where &lt;function full at 0x7f8941b1d6c0&gt; = np.full&#10; +          and   nan = np.nan&#10; +          and   &lt;class 'numpy.float32'&gt; = np.float32">size = 2

    @pytest.mark.parametrize("size", [2, 8])
    def test_isnan(size):
&gt;       assert jnp.isnan(np.full(size, np.nan, np.float32)).all()
E       AssertionError: assert Array(False, dtype=bool)
E        +  where Array(False, dtype=bool) = _all()
E        +    where _all = Array([False, False], dtype=bool).all
E        +      where Array([False, False], dtype=bool) = &lt;PjitFunction of &lt;function isnan at 0x7f893f87d4e0&gt;&gt;(array([nan, nan], dtype=float32))
E        +        where &lt;PjitFunction of &lt;function isnan at 0x7f893f87d4e0&gt;&gt; = jnp.isnan
E        +        and   array([nan, nan], dtype=float32) = &lt;function full at 0x7f8941b1d6c0&gt;(2, nan, &lt;class 'numpy.float32'&gt;)
E        +          where &lt;function full at 0x7f8941b1d6c0&gt; = np.full
E        +          and   nan = np.nan
E        +          and   &lt;class 'numpy.float32'&gt; = np.float32

suite/test_it.py:14: AssertionError</failure></testcase><testcase classname="suite.test_it" name="test_isnan[8]" time="0.086"><properties><property name="oddout.nodeid" value="suite/test_it.py::test_isnan[8]" /><property name="oddout.param.size" value="8" /><property name="oddout.operation" value="{&quot;primitives&quot;: [&quot;ne&quot;], &quot;operands&quot;: [&quot;float32[8]&quot;], &quot;severity&quot;: &quot;wrong&quot;, &quot;summary&quot;: &quot;misses NaN (this is isnan)&quot;, &quot;confirmed&quot;: true, &quot;errors&quot;: [], &quot;position&quot;: -1}" /><property name="oddout.retry" value="reproduced" /></properties><failure oddout-phase="call" oddout-statement="assert jnp.isnan(np.full(size, np.nan, np.float32)).all()" message="AssertionError: assert Array(False, dtype=bool)&#10; +  where Array(False, dtype=bool) = _all()&#10; +    where _all = Array([False, False, False, False, False, False, False, False], dtype=bool).all&#10; +      where Array([False, False, False, False, False, False, False, False], dtype=bool) = &lt;PjitFunction of &lt;function isnan at 0x7f893f87d4e0&gt;&gt;(array([nan, nan, nan, nan, nan, nan, nan, nan], dtype=float32))&#10; +        where &lt;PjitFunction of &lt;function isnan at 0x7f893f87d4e0&gt;&gt; = jnp.isnan&#10; +        and   array([nan, nan, nan, nan, nan, nan, nan, nan], dtype=float32) = &lt;function full at 0x7f8941b1d6c0&gt;(8, nan, &lt;class 'numpy.float32'&gt;)&#10; +          where &lt;function full at 0x7f8941b1d6c0&gt; = np.full&#10; +          and   nan = np.nan&#10; +          and   &lt;class 'numpy.float32'&gt; = np.float32">size = 8

    @pytest.mark.parametrize("size", [2, 8])
    def test_isnan(size):
&gt;       assert jnp.isnan(np.full(size, np.nan, np.float32)).all()
E       AssertionError: assert Array(False, dtype=bool)
E        +  where Array(False, dtype=bool) = _all()
E        +    where _all = Array([False, False, False, False, False, False, False, False], dtype=bool).all
E        +      where Array([False, False, False, False, False, False, False, False], dtype=bool) = &lt;PjitFunction of &lt;function isnan at 0x7f893f87d4e0&gt;&gt;(array([nan, nan, nan, nan, nan, nan, nan, nan], dtype=float32))
E        +        where &lt;PjitFunction of &lt;function isnan at 0x7f893f87d4e0&gt;&gt; = jnp.isnan
E        +        and   array([nan, nan, nan, nan, nan, nan, nan, nan], dtype=float32) = &lt;function full at 0x7f8941b1d6c0&gt;(8, nan, &lt;class 'numpy.float32'&gt;)
E        +          where &lt;function full at 0x7f8941b1d6c0&gt; = np.full
E        +          and   nan = np.nan
E        +          and   &lt;class 'numpy.float32'&gt; = np.float32

suite/test_it.py:14: AssertionError</failure></testcase><testcase classname="suite.test_it" name="test_isinf" time="0.114"><properties><property name="oddout.nodeid" value="suite/test_it.py::test_isinf" /></properties></testcase><testcase classname="suite.test_it" name="test_double[2]" time="0.083"><properties><property name="oddout.nodeid" value="suite/test_it.py::test_double[2]" /><property name="oddout.param.size" value="2" /></properties></testcase><testcase classname="suite.test_it" name="test_double[8]" time="0.040"><properties><property name="oddout.nodeid" value="suite/test_it.py::test_double[8]" /><property name="oddout.param.size" value="8" /><property name="oddout.diagnosis" value="wrong-values" /><property name="oddout.detail" value="8 of 8 are wrong; at [0], 2.5 where the reference is 2.0" /><property name="oddout.error" value="0.25" /><property name="oddout.share" value="1" /><property name="oddout.evidence" value="evidence/test_double-8-7672d324a0" /><property name="oddout.no-operation" value="No operation was shown to be at fault: the test's 1 calls of JAX agree with the CPU's, bit for bit, but it may use results from before it began." /><property name="oddout.retry" value="reproduced" /></properties><failure oddout-phase="call" oddout-statement="check(lambda x: x * factor, lambda x: x * 2, np.ones(size, np.float32))" oddout-evidence="evidence/test_double-8-7672d324a0" oddout-diagnosis="wrong-values" oddout-detail="8 of 8 are wrong; at [0], 2.5 where the reference is 2.0" oddout-error="0.25" oddout-share="1" message="oddout.testing.comparison.Mismatch: Values differ in output (eager): 8 of 8 elements (100.0%)&#10;worst at index (0,): got 2.5, expected 2.0&#10;absolute error 0.5 (allowed 3e-06), relative error 0.25, 2.1e+06 ulp">size = 8

    @pytest.mark.parametrize("size", [2, 8])
    def test_double(size):
        factor = 2.5 if IS_FAST and size &gt; 2 else 2.0
&gt;       check(lambda x: x * factor, lambda x: x * 2, np.ones(size, np.float32))
E       oddout.testing.comparison.Mismatch: Values differ in output (eager): 8 of 8 elements (100.0%)
E       worst at index (0,): got 2.5, expected 2.0
E       absolute error 0.5 (allowed 3e-06), relative error 0.25, 2.1e+06 ulp

suite/test_it.py:24: Mismatch</failure></testcase><testcase classname="suite.test_it" name="test_raises" time="0.001"><properties><property name="oddout.nodeid" value="suite/test_it.py::test_raises" /><property name="oddout.no-operation" value="No operation was shown to be at fault: the test makes no call of JAX, but it may use results from before it began." /><property name="oddout.retry" value="reproduced" /></properties><failure oddout-phase="call" oddout-statement="raise KeyError(&quot;fast&quot;)" message="KeyError: 'fast'">def test_raises():
        if IS_FAST:
&gt;           raise KeyError("fast")
E           KeyError: 'fast'

suite/test_it.py:29: KeyError</failure></testcase></testsuite></testsuites>