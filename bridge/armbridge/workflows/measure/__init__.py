"""`measure`: one joint's step response, frequency response, friction or backlash."""
